"""Active learning of one class: Bayesian logistic regression on the stored vectors.

An item's inputs are its centred vector, its similarity to the class's text, and a constant. Their weights have
Gaussian priors, which with no judgements give the text's best matches. Random items of the collection serve as weak
negatives, since most things are not in the class.
"""

import numpy as np

from retrieval.teaching.members import sigmoid

# The priors' means and standard deviations, for inputs of unit variance.
VECTOR_PRIOR = (0.0, 6.0)
TEXT_PRIOR = (1.5, 1.0)
BIAS_PRIOR = (-3.0, 3.0)
BACKGROUND_WEIGHT = 2.0
"""All of the random negatives together count as this many judgements."""
JUDGEMENT_NOISE = 4.0
"""The variance with which a verdict on a borderline item tells its logit: 1 / (p·(1 − p))."""


class Learner:
    def __init__(
        self, background: np.ndarray, text: np.ndarray | None, judged: np.ndarray, verdicts: np.ndarray
    ) -> None:
        """background: [B, D], random items; text: [D]; judged: [N, D]; verdicts: [N]."""
        self._background, self._judged, self._verdicts = background, judged, verdicts
        self._centre = background.mean(0)
        centred = background - self._centre
        self._scale = VECTOR_PRIOR[1] / max(float(np.sqrt((centred**2).sum(1).mean())), 0.05)
        self._text = np.zeros_like(self._centre) if text is None else text / max(float((centred @ text).std()), 0.01)
        self._vectors = np.vstack([judged, background], dtype=np.float32)
        self._weights = np.r_[np.ones(len(judged)), np.full(len(background), BACKGROUND_WEIGHT / len(background))]

    @property
    def has_examples(self) -> bool:
        return bool(self._verdicts.any())

    def fit(self) -> np.ndarray:
        """The most probable classifier, [D + 1]: an item's logit is its vector times the first D, plus the last."""
        from scipy.optimize import minimize

        inputs, labels = self._inputs(self._vectors), np.r_[self._verdicts, np.zeros(len(self._background))]
        prior = np.r_[np.zeros(len(self._centre)), TEXT_PRIOR[0] / TEXT_PRIOR[1], BIAS_PRIOR[0] / BIAS_PRIOR[1]]

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            logits, offset = (inputs @ parameters.astype(np.float32)).astype(float), parameters - prior
            value = self._weights @ (np.logaddexp(0, logits) - labels * logits) + offset @ offset / 2
            return value, (self._weights * (sigmoid(logits) - labels)).astype(np.float32) @ inputs + offset

        found = minimize(loss, prior, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x
        weights = self._scale * found[:-2] + TEXT_PRIOR[1] * found[-2] * self._text
        return np.append(weights, BIAS_PRIOR[1] * found[-1] - weights @ self._centre).astype(np.float32)

    def choose(self, classifier: np.ndarray, candidates: np.ndarray, count: int) -> list[int]:
        """The rows of `candidates` most worth judging: those whose verdict is least certain, and unlike each other.

        Certainty comes from the Laplace approximation of the posterior. Each choice is taken as already judged, which
        makes its neighbours more certain. If the text has found no example, every other choice explores.
        """
        inputs, own = self._inputs(self._vectors), self._inputs(candidates)
        known = sigmoid(self._vectors @ classifier[:-1] + classifier[-1])
        inputs *= np.sqrt(self._weights * known * (1 - known), dtype=np.float32)[:, None]
        covariance = own @ np.linalg.solve(inputs.T @ inputs + np.eye(own.shape[1], dtype=np.float32), own.T)
        logits, chosen = candidates @ classifier[:-1] + classifier[-1], list[int]()
        for turn in range(min(count, len(candidates))):
            deviations = np.sqrt(covariance.diagonal().clip(1e-6))
            if self.has_examples:
                merits = -np.abs(logits) / deviations
            elif (len(self._judged) and turn % 2) or not self._text.any():
                merits = self._coverage(candidates, chosen)
            else:
                merits = logits + (0.5 + len(self._judged) / 10) * deviations
            merits[chosen] = -np.inf
            chosen.append(row := int(merits.argmax()))
            covariance -= np.outer(covariance[row], covariance[row] / (covariance[row, row] + JUDGEMENT_NOISE))
        return chosen

    def _coverage(self, candidates: np.ndarray, chosen: list[int]) -> np.ndarray:
        """How much nearer each candidate would bring the collection's items to one that the user has seen."""
        nearest = (self._background @ np.vstack([self._judged, candidates[chosen]]).T).max(1, initial=-1)
        return np.asarray((candidates @ self._background.T - nearest).clip(0).sum(1))

    def _inputs(self, vectors: np.ndarray) -> np.ndarray:
        """[N, D + 2], scaled so that every parameter's prior has a standard deviation of 1."""
        centred, ones = vectors - self._centre, np.ones(len(vectors), np.float32)
        return np.column_stack([self._scale * centred, TEXT_PRIOR[1] * centred @ self._text, BIAS_PRIOR[1] * ones])
