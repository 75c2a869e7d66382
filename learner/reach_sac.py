"""SAC for the SO-101's reach task, on the twin or a real arm."""

import numpy as np

from learner.sac import SAC
from replay.table import Batch
from robots.errors import InputError
from robots.so101.reach_shaping import promised_progress
from robots.so101.reach_task import ENVIRONMENT
from robots.spec import ENVIRONMENT_STATE, STATE


class ReachSAC(SAC):
    """Shapes what the critics learn from. Stored rewards and scores stay the task's own."""

    def rewards(self, batch: Batch) -> np.ndarray:
        offered = self.policy.spec.observations.get(ENVIRONMENT_STATE)
        if offered is None or offered.names != ENVIRONMENT.names:
            raise InputError(
                f"ReachSAC shapes the SO-101's reach task, which {self.policy.spec.name} does not "
                "show. Set learner._target_=learner.sac.SAC."
            )
        readings, goals = batch.observations[STATE], batch.observations[ENVIRONMENT_STATE][:, :3]
        return super().rewards(batch) + promised_progress(readings, batch.actions[:, 0], goals)
