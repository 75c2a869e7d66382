"""Settings that Ray reads from the environment when it is imported. Its processes inherit them."""

EVERY_RAY = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else `uv run` makes workers reinstall the project
    "RAY_USAGE_STATS_ENABLED": "0",
}
LOCAL_RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # else most listeners bind every interface
    "RAY_worker_niceness": "0",
    "RAY_enable_metrics_collection": "false",
    "RAY_task_events_report_interval_ms": "0",  # only the dashboard reads them
    "RAY_raylet_report_resources_period_milliseconds": "1000",  # there is no other node to tell
}
# A fork is ready at once, and the first one is meant for the learner.
FORKED_RAY = {"RAY_enable_worker_prestart": "false", "RAY_prestart_worker_first_driver": "false"}
