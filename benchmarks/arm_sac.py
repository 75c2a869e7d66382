"""SAC learns reach from scratch on the virtual arm, in real time, with 10 demonstrations.

usage: python -m benchmarks.arm_sac RUN_DIR [key=value ...]

It takes about 25 minutes. Arm time is the clock time from torque coming on to the end of the last
training episode, the way home between episodes included. The score is that of the final policy on
the arm, on goals that training never drew.
"""

import sys
from pathlib import Path

from benchmarks.launching import Launch


def main(run_dir: str, *overrides: str) -> None:
    words = ["+exp=so101_virtual_sac", "experience.path=null", *overrides]
    with Launch(Path(run_dir).absolute(), words) as run:
        summary = run.summary()
    (journal,) = run.run_dir.glob("virtual_arm/episodes/*/collect")
    written = [path.stat().st_mtime for path in journal.iterdir()]  # its header comes first
    figures, score = run.rows("robot/late_step_share")[-1], summary["robot_eval"]
    print(f"arm time: {(max(written) - min(written)) / 60:.1f} minutes", end=" ")
    print(f"for {summary['steps']} steps, after {summary['data']['episodes']} demonstrations")
    print(f"success on the arm: {score['success_rate']:.0%} of {len(score['returns'])} episodes")
    print(f"success on the twin: {summary['eval']['success_rate']:.0%}")
    print(
        f"late steps: {figures['robot/late_step_share']:.2%}; freezes: {figures['robot/freezes']}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
