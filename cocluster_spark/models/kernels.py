"""The hot loops of EM. Each fuses the E step with the M step's sums, so no posterior is stored.

A session is a row of the CSR arrays. `page_sums` is (pages, K) float64 and is added to, unless it
has no rows. `mixtures` is (sessions, K) float32 and receives P(z|s).
"""

import numpy as np

from cocluster_spark.jit import kernel

TINY = np.float32(1e-30)
NEGLIGIBLE = np.float32(-14.0)  # a log posterior this far below the best is taken as zero


@kernel
def plsa_pass(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    p_page_given_factor: np.ndarray,
    steps: int,
    prior: float,
    mixtures: np.ndarray,
    page_sums: np.ndarray,
) -> float:
    """Take `steps` EM steps on each session's mixture, from the value in `mixtures`.

    With w = a(s,p) / sum_z P(z|s) P(p|z), the posterior weight of z in a cell is w P(z|s) P(p|z).
    The last step adds w P(z|s) to `page_sums`; the caller multiplies by P(p|z) once for all sessions.
    Both arrays may be wider than K, with zeros, to fill the vector units.
    Returns the sum of a(s,p) log P(p|s) as that step found it.
    """
    k, width = mixtures.shape[1], p_page_given_factor.shape[1]
    gradient = np.empty(width, np.float32)
    theta = np.zeros(width, np.float32)
    likelihood = 0.0
    pending = 1.0  # most weights are 1, and one logarithm serves many such cells
    for session in range(len(indptr) - 1):
        first, last = np.uint64(indptr[session]), np.uint64(indptr[session + 1])
        for z in range(k):
            theta[z] = mixtures[session, z]
        for step in range(steps):
            counting = step == steps - 1 and len(page_sums) > 0
            gradient[:] = 0
            for cell in range(first, last):
                page = np.uint64(indices[cell])
                p_page = TINY
                for z in range(width):
                    p_page += theta[z] * p_page_given_factor[page, z]
                w = weights[cell] / p_page
                for z in range(width):
                    gradient[z] += w * p_page_given_factor[page, z]
                if counting:
                    if weights[cell] == 1 and pending > 1e-250:
                        pending *= np.float64(p_page)
                    else:
                        likelihood += weights[cell] * np.log(p_page) + np.log(pending)
                        pending = 1.0
                    for z in range(width):
                        page_sums[page, z] += w * theta[z]
            total = TINY
            for z in range(k):
                theta[z] = theta[z] * gradient[z] + np.float32(prior)
                total += theta[z]
            for z in range(k):
                theta[z] = max(theta[z] / total, np.float32(1e-12))  # denormal numbers are slow
        for z in range(k):
            mixtures[session, z] = theta[z]
    return likelihood + np.log(pending)


@kernel
def _exp(x: float) -> float:
    """e^x to six digits for x from NEGLIGIBLE to 0, as (e^(x/32))^32. Unlike `np.exp`, it runs on vector units."""
    x /= 32
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x / 5040))))))
    for _ in range(5):
        y *= y
    return y


@kernel
def mixture_pass(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    evidence: np.ndarray,
    log_p_page_given_factor: np.ndarray,
    log_p_factor: np.ndarray,
    mixtures: np.ndarray,
    page_sums: np.ndarray,
    factor_sums: np.ndarray,
) -> float:
    """One EM step for the model in which all of a session's views share one factor.

    A session's weights are scaled to sum to its `evidence`: P(z|s) is proportional to P(z) times the
    product of P(p|z) ^ a(s,p). It fills either `mixtures` or the sums, whichever has rows.
    Returns the sum of log P(s).
    """
    k = len(log_p_factor)
    log_joint = np.empty(k, np.float32)
    posterior = np.empty(k, np.float64)
    likelihood = 0.0
    for session in range(len(indptr) - 1):
        first, last = np.uint64(indptr[session]), np.uint64(indptr[session + 1])
        log_joint[:] = 0
        total_weight = TINY
        for cell in range(first, last):
            page, weight = np.uint64(indices[cell]), weights[cell]
            total_weight += weight
            for z in range(k):
                log_joint[z] += weight * log_p_page_given_factor[page, z]
        scale = evidence[session] / total_weight
        best = np.float32(-1e30)
        for z in range(k):
            log_joint[z] = log_joint[z] * scale + log_p_factor[z]
            best = max(best, log_joint[z])
        total = 0.0
        for z in range(k):
            gap = log_joint[z] - best
            posterior[z] = _exp(np.float64(gap)) if gap > NEGLIGIBLE else 0.0
            total += posterior[z]
        likelihood += best + np.log(total)
        for z in range(k):
            posterior[z] /= total
        if len(mixtures):
            for z in range(k):
                mixtures[session, z] = posterior[z]
            continue
        for z in range(k):
            factor_sums[z] += posterior[z]
        for cell in range(first, last):
            page, share = np.uint64(indices[cell]), np.float64(weights[cell] * scale)
            for z in range(k):
                page_sums[page, z] += share * posterior[z]
    return likelihood
