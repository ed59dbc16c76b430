import numpy as np


def dense_product(weights, inputs, weight_steps, input_steps):
    """(outputs, channels) weights and (tokens, channels) inputs give (tokens, outputs).

    Each output's weights are rounded to a step of their own, and so is each token. The engine picks
    the finest steps with which the whole numbers, and their sums, fit this CPU's instructions.
    """
    whole_weights = np.rint(weights / weight_steps[:, None]).astype(np.int64)
    whole_inputs = np.rint(inputs / input_steps[:, None]).astype(np.int64)
    return whole_inputs @ whole_weights.T * np.outer(input_steps, weight_steps)
