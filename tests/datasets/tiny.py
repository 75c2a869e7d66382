"""Small datasets whose every value can be worked out from its episode and step."""

import json
from dataclasses import fields, replace

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from replay.datasets.extras import encode_png
from replay.episode import Episode
from robots.spec import STATE, Feature, RobotSpec
from robots.task import Task

CAMERA = "observation.images.top"
JOINTS = ("pan", "lift")
SPEC = RobotSpec("tiny", {STATE: Feature((2,), names=JOINTS)}, Feature((2,), names=JOINTS), 10.0)
FILMED = replace(SPEC, observations={**SPEC.observations, CAMERA: Feature((16, 24, 3), "uint8")})
LENGTHS = (5, 3, 7)
TASKS = ("push", "pull", "push")


def state(number, step):
    """`[..., 2]`: the episode's number and the step. The action is half of it."""
    return np.stack(np.broadcast_arrays(number, step), axis=-1).astype(np.float32)


def shade(number, step):
    return 20 + 70 * np.asarray(number) + 10 * np.asarray(step)


def picture(number, step, shape=(16, 24, 3)):
    return np.full(shape, shade(number, step), np.uint8)


def episode(number, length, spec=SPEC, **more):
    def seen(step):
        return {
            key: picture(number, step, f.shape) if f.is_image else state(number, step)
            for key, f in spec.observations.items()
        }

    steps = [seen(step) for step in range(length)]
    whole = Episode(
        f"tiny-{number}",
        {key: np.stack([step[key] for step in steps]) for key in spec.observations},
        state(number, np.arange(length)) / 2,
        rewards=np.arange(length, dtype=np.float32),
        final_observation=seen(length),
        task=Task(TASKS[number % 3]),
    )
    return replace(whole, **more)


def episodes(spec=SPEC, **more):
    return [episode(number, length, spec, **more) for number, length in enumerate(LENGTHS)]


def assert_same(found, wanted):
    np.testing.assert_equal(
        *(
            {item.name: getattr(value, item.name) for item in fields(value)}
            for value in (found, wanted)
        )
    )


def write_video(path, pictures, fps=10):
    """Lossless, so that pictures can be compared exactly."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264rgb", rate=fps, options={"crf": "0", "g": "4"})
        stream.height, stream.width, stream.pix_fmt = 16, 24, "rgb24"
        for image in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode(None))


def write_lerobot(folder, version="v2.1", camera=None):
    """The three episodes as LeRobot lays them out. `camera` is None, "video" or "image"."""
    (folder / "meta").mkdir(parents=True)
    (folder / "data/chunk-000").mkdir(parents=True)
    tables = [_table(number, camera) for number in range(3)]
    films = [[picture(n, step) for step in range(length)] for n, length in enumerate(LENGTHS)]
    tasks = [{"task_index": index, "task": task} for index, task in enumerate(TASKS[:2])]
    listed = [{"episode_index": n, "tasks": [TASKS[n]], "length": LENGTHS[n]} for n in range(3)]
    if version == "v3.0":
        pq.write_table(pa.concat_tables(tables), folder / "data/chunk-000/file-000.parquet")
        pq.write_table(pa.Table.from_pylist(tasks), folder / "meta/tasks.parquet")
        for n, row in enumerate(listed):
            span = {
                "from_timestamp": sum(LENGTHS[:n]) / 10,
                "to_timestamp": sum(LENGTHS[: n + 1]) / 10,
            }
            place = {"chunk_index": 0, "file_index": 0}
            row |= {f"data/{key}": value for key, value in place.items()}
            row |= {f"videos/{CAMERA}/{key}": value for key, value in (place | span).items()}
        (folder / "meta/episodes/chunk-000").mkdir(parents=True)
        pq.write_table(
            pa.Table.from_pylist(listed), folder / "meta/episodes/chunk-000/file-000.parquet"
        )
        if camera == "video":
            write_video(folder / f"videos/{CAMERA}/chunk-000/file-000.mp4", np.concatenate(films))
    else:
        _write_lines(folder / "meta/tasks.jsonl", tasks)
        _write_lines(folder / "meta/episodes.jsonl", listed)
        for n in range(3):
            pq.write_table(tables[n], data_file(folder, n))
            if camera == "video":
                write_video(video_file(folder, n), films[n])
    if version == "v2.1":
        rows = [{"episode_index": n, "stats": _means(tables[n])} for n in range(3)]
        _write_lines(folder / "meta/episodes_stats.jsonl", rows)
    else:
        (folder / "meta/stats.json").write_text(json.dumps(_means(pa.concat_tables(tables))))
    vector = {"dtype": "float32", "shape": [2], "names": list(JOINTS)}
    features = {STATE: vector, "action": vector}
    if camera:
        features[CAMERA] = {"dtype": camera, "shape": [16, 24, 3]}
    info = {"codebase_version": version, "robot_type": "tiny", "fps": 10, "features": features}
    (folder / "meta/info.json").write_text(json.dumps(info | {"total_frames": 15}))
    return folder


def data_file(folder, number):
    return folder / f"data/chunk-000/episode_{number:06d}.parquet"


def video_file(folder, number):
    return folder / f"videos/chunk-000/{CAMERA}/episode_{number:06d}.mp4"


def edit_info(folder, **changes):
    path = folder / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_feature(folder, key, **changes):
    features = json.loads((folder / "meta/info.json").read_text())["features"]
    edit_info(folder, features=features | {key: features.get(key, {}) | changes})


def edit_tables(folder, change, pattern="*"):
    for path in folder.glob(f"data/*/{pattern}.parquet"):
        pq.write_table(change(pq.read_table(path)), path)


def with_column(table, key, values):
    return table.select([n for n in table.column_names if n != key]).append_column(key, [values])


def _table(number, camera):
    steps = np.arange(LENGTHS[number])
    columns = {
        STATE: list(state(number, steps)),
        "action": list(state(number, steps) / 2),
        "timestamp": (steps / 10).astype(np.float32),
        "frame_index": steps,
        "episode_index": steps * 0 + number,
        "index": steps + sum(LENGTHS[:number]),
        "task_index": steps * 0 + number % 2,
        "next.reward": steps.astype(np.float32),
    }
    if camera == "image":
        columns[CAMERA] = [
            {"bytes": encode_png(picture(number, s)), "path": "x.png"} for s in steps
        ]
    return pa.table(columns)


def _means(table):
    return {key: {"mean": np.mean(table[key].to_pylist(), 0).tolist()} for key in (STATE, "action")}


def _write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
