"""How to read each kind of figure."""

_CAPTIONS = {
    "verification.errors": "Each point is one group's rate, and its bar the 95% interval. Left and middle: the two "
    "errors at one threshold for all groups, where a group without errors shows only its upper limit, as a "
    "triangle. Right: accuracy when each group has its own threshold. The solid tick is the best group, and the "
    "dotted one the tolerance.",
    "verification.det": "Each curve shows one group's two errors as the threshold moves; lower left is better. The "
    "points mark the common threshold. Points that lie apart mean that one threshold treats the groups differently, "
    "even where the curves coincide. A rate of zero is drawn along the edge.",
    "verification.cross_group": "The false match rate between people of any two groups, at the common threshold; "
    "darker is higher. The diagonal holds the pairs that count for each group. An empty cell has no pairs.",
    "classification.accuracy": "The share of each group's faces that get the right class. Where there are bars, they "
    "are 95% intervals and the tick is the groups pooled.",
    "frequency.ranking": "For each band, the groups are ranked by its mean importance; rank 1 relies on it most. Ranks "
    "show trends but hide sizes: two groups that hardly differ still get different ranks.",
    "frequency.nominal": "The mean importances behind the ranking, on a logarithmic scale, with 95% intervals.",
    "frequency.importance": "How much the score changes when one band is removed, as a share of the change over all "
    "bands; low bands are coarse shapes and high bands fine detail. Whiskers are 95% intervals. A star marks a group "
    "that differs from the others, after correcting for all bands and groups. Striped outlines, where there are any, "
    "are the baseline model.",
    "frequency.spread": "Mean importances, with whiskers of one standard deviation between single pairs. They show how "
    "much pairs vary, not how sure the mean is.",
    "frequency.difference": "Each pair's importance under this model minus its importance under the reference, "
    "averaged by group, with 95% intervals. Above zero, the model relies more on the band than the reference does.",
    "grid.tradeoff": "One point for each classifier and data set; lower right is better. Disparity is the gap between "
    "the accuracies of the two classes, without its sign. Sizes differ only to keep equal points visible.",
    "grid.disparity": "Male minus female accuracy, in points: red favours men and blue women. Bold values have a 95% "
    "interval that excludes zero. For other classes the cell is the gap between the best and the worst.",
    "grid.change": "How each class's accuracy differs from that of the same architecture under its first loss. On the "
    "diagonal both change alike; above it, the class on the vertical axis gains more.",
    "grid.shift": "The mean distance between a face's embeddings under the first loss and under another. Separately "
    "trained networks have unrelated axes, so the filled points, after the best rotation, are the ones to compare. A "
    "loss matters only where they lie beyond the shift that a new seed alone brings.",
    "gradients.attributions": "Which pixels lead to the predicted class, by integrated gradients from a grey image; "
    "darker counts more. The error is how far the attributions miss the change in output that they must sum to.",
    "training.curves": "Training loss and validation accuracy after each epoch. Losses with different terms are on "
    "different scales.",
    "schematics.workflow": "Each arrow is a rule of the workflow. The three shaded boxes are what the study varies.",
    "schematics.wiring": "A residual joins each convolution stage's input to its output, through a strided 1x1 "
    "projection where their shapes differ. With a weight, the output is alpha times the input plus the rest of the "
    "stage's own. This is faceaudit's wiring: the paper's text does not give its own.",
}


def caption(kind: str) -> str:
    return _CAPTIONS[kind]
