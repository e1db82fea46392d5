"""A loudspeaker's distortion, as a curve that its input goes through."""

import numpy as np

from unmingle.kernels.echo import distort

# Variances of the coefficients: at first, and as a share of that with each frame.
_DOUBTS, _RENEWAL = (0.003, 0.003, 0.03, 0.03), 1e-4


class Curve:
    """A Kalman filter on the coefficients of x, x^2, x|x| and x^3, for each loudspeaker."""

    def __init__(self, speakers: int) -> None:
        self.coefficients = np.tile(np.eye(1, len(_DOUBTS), dtype=np.float32), (speakers, 1, 1))
        self._prior = self._doubt = np.diag(np.tile(_DOUBTS, speakers))
        self._peak = 1e-30

    def __call__(self, sounded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what drives the loudspeakers, and its terms (speakers, terms, samples)."""
        driving = np.empty_like(sounded)
        terms = np.empty((len(sounded), len(_DOUBTS), sounded.shape[1]), np.float32)
        self._peak = distort(sounded, self._peak, self.coefficients, terms, driving)
        return driving, terms

    def of(self, spectra: np.ndarray) -> np.ndarray:
        """Add up the spectra of the terms."""
        return (self.coefficients @ spectra.view(np.float32))[:, 0].view(spectra.dtype)

    def learn(self, echoes: np.ndarray, error: np.ndarray, variances: np.ndarray) -> None:
        """Take the spectra of each term's echo at a microphone, and of the error there."""
        weighted = echoes.conj() * (0.5 / variances)  # frames overlap by half
        firmness = np.linalg.inv(self._doubt + _RENEWAL * self._prior) + (weighted @ echoes.T).real
        self._doubt = np.linalg.inv(firmness)
        self.coefficients += (self._doubt @ (weighted @ error).real).reshape(-1, 1, len(_DOUBTS))
