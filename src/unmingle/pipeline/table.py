"""The default method, as data: the stages for each situation. They follow the survey's masks."""

from unmingle.pipeline.estimate import Stage
from unmingle.pipeline.stages.blending import blend
from unmingle.pipeline.stages.compound import Stages, chain, mean, on_dry_audio, unhurried
from unmingle.pipeline.stages.filters import Taps, demix
from unmingle.pipeline.stages.masks import cluster
from unmingle.pipeline.stages.named import named
from unmingle.pipeline.stages.reclaiming import reclaim
from unmingle.pipeline.stages.wiener import Wiener
from unmingle.pipeline.survey import Situation as Is

FILTERS: Stages = [Taps(), unhurried(mean([], [Taps(1 / 3, 0)]))]
MASKS, POLISH = Wiener(1, 8, 2), mean([], [Wiener(1, 4, 0)])
_IN_TURNS, _CROWD, _WALK = Wiener(1, 4, 2), Wiener(1, 12, 6), Wiener(0.6, 8, 2)

# The first row that the situation includes is the one.
TABLE: list[tuple[Is, Stages]] = [
    (Is.NAMED, [named]),
    (Is.DRY | Is.MOVING, [on_dry_audio([cluster, _WALK])]),
    (Is.DRY | Is.CROWDED, [on_dry_audio([cluster, _CROWD])]),
    (Is.DRY, [demix, Taps(), Taps(refining=15, dry=True)]),
    (Is.LINEAR, [demix, *FILTERS]),
    (Is.MOVING | Is.ALONE, [_WALK, reclaim]),
    (Is.MOVING, [_WALK]),
    # Knowing when people speak makes masks as good as filters, unless microphones are to spare.
    (Is.IN_TURNS | Is.ROOMY, [_IN_TURNS, unhurried(mean([], [Taps(), POLISH], weights=(1, 2)))]),
    (Is.IN_TURNS, [_IN_TURNS]),
    (Is.CROWDED, [_CROWD]),
    (Is.ALONE, [MASKS, blend(FILTERS, [POLISH]), reclaim]),
    # Masks expect every source to come and go like a voice. Plain filters give a second opinion.
    (Is.NOISY, [MASKS, blend([mean([], [demix]), *FILTERS], [POLISH])]),
    (Is(0), [MASKS, blend(FILTERS, [POLISH])]),
]
# The best effort averages whole runs, with frames this much longer than usual.
_STRETCHES = (0.6, 0.8, 1.3, 1.7)


def stages_for(situation: Is) -> Stage:
    stages = next(stages for needed, stages in TABLE if needed in situation)
    if Is.BEST in situation:
        return mean(stages, *([chain([cluster, *stages], each)] for each in _STRETCHES))
    return chain(stages)
