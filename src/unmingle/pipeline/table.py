"""The default method, as data: the stages for each situation. They follow the survey's masks."""

from unmingle.pipeline.estimate import Stage
from unmingle.pipeline.stages.blending import blend
from unmingle.pipeline.stages.compound import Stages, chain, mean, on_dry_audio, unhurried
from unmingle.pipeline.stages.filters import Taps, demix
from unmingle.pipeline.stages.masks import cluster, restart
from unmingle.pipeline.stages.named import named
from unmingle.pipeline.stages.reclaiming import reclaim
from unmingle.pipeline.stages.wiener import Wiener
from unmingle.pipeline.survey import Situation as Is

MASKS = Wiener(1, 8, 2)
FILTERS: Stages = [Taps(), unhurried(mean([], [Taps(1 / 3)]))]
POLISH = mean([], [Wiener(1, 4, 0)])
_MASKS: Stages = [Wiener(0.5, 3, 1), Wiener(1, 3, 1)]
_CROWD: Stages = [Wiener(0.5, 6, 6), mean([], [Wiener(1, 6, 6)], weights=(1, 2))]
_RESTARTS = unhurried(mean([], [restart], [restart]))
_USUAL: Stages = [MASKS, blend(FILTERS, [POLISH])]

# The first row that the situation includes is the one.
TABLE: list[tuple[Is, Stages]] = [
    (Is.NAMED, [named]),
    (Is.CROWDED | Is.DRY | Is.IN_TURNS, [on_dry_audio([cluster, *_MASKS])]),
    (Is.CROWDED | Is.DRY, [on_dry_audio([cluster, _RESTARTS, *_CROWD])]),
    (Is.DRY, [demix, Taps(), Taps(dry=True)]),
    (Is.LINEAR, [demix, *FILTERS]),
    (Is.MOVING, [Wiener(0.6, 8, 2)]),
    # Knowing when people speak makes masks as good as filters, unless microphones are to spare.
    (Is.IN_TURNS | Is.HURRIED, _MASKS),
    (Is.IN_TURNS | Is.ROOMY, [mean(_MASKS, [demix, Taps(), POLISH], weights=(1, 2))]),
    (Is.IN_TURNS, _MASKS),
    (Is.CROWDED | Is.GUIDED, _CROWD),
    (Is.CROWDED, [_RESTARTS, *_CROWD]),
    (Is.ALONE, [*_USUAL, reclaim]),
    (Is(0), _USUAL),
]
# The best effort averages whole runs, with frames this much longer than usual.
_STRETCHES = (0.6, 0.8, 1.3, 1.7)


def stages_for(situation: Is) -> Stage:
    stages = next(stages for needed, stages in TABLE if needed in situation)
    if Is.BEST in situation:
        return mean(stages, *([chain([cluster, *stages], each)] for each in _STRETCHES))
    return chain(stages)
