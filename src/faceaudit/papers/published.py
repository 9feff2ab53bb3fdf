"""List the values that the two papers print, under the names that config.yaml gives their models and data sets.

Huber, Boutros and Damer, "Frequency Matters: Explaining Biases of Face Recognition in the Frequency Domain".
Jaiswal et al., "Exploring Disparity-Accuracy Trade-offs in Face Recognition Systems".
"""

from pathlib import Path

FREQUENCY_COLUMNS = ("African", "Asian", "Caucasian", "Indian", "Mean", "STD", "SER")
FREQUENCY_TABLE_1 = {
    "baseline": (92.92, 93.30, 95.67, 94.02, 93.98, 1.05, 1.64),
    "without_african": (80.25, 92.33, 94.88, 93.15, 90.15, 5.79, 3.86),
    "without_asian": (92.30, 83.97, 95.22, 93.32, 91.20, 4.31, 3.35),
    "without_caucasian": (91.93, 92.78, 90.88, 93.10, 92.17, 0.86, 1.32),
    "without_indian": (92.05, 92.73, 95.28, 90.17, 92.56, 1.83, 2.08),
    "adaface": (85.77, 84.95, 93.25, 87.85, 87.96, 3.23, 2.23),
    "elasticface_cos": (85.18, 84.20, 92.65, 88.03, 87.51, 3.28, 2.15),
}

# The catalogue's names for that table's published weights, and the training of its other models.
FREQUENCY_WEIGHTS = {"adaface": "adaface_r50_casia", "elasticface_cos": "elasticface_cos_r50_casia"}
FREQUENCY_SCHEDULE = {
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "epochs": 50,
    "batch_size": 128,
    "momentum": 0.9,
    "weight_decay": 5e-4,
    "drops": (80000, 140000, 210000, 280000),
    "flip": True,
}

# Male and female faces.
DISPARITY_TABLE_1 = {
    "adience": (8107, 9356),
    "cfd": (680, 761),
    "celebset": (800, 800),
    "farface": (931, 931),
    "lfw": (2966, 2966),
    "fairface": (5788, 5160),
    "utkface": (12390, 11314),
    "celeba": (20500, 20500),
}
DISPARITY_TOTALS = {name: sum(faces) for name, faces in DISPARITY_TABLE_1.items()} | {"utkface": 23703}  # as printed

# The rows of config.yaml behind Table 2.
FINE_TUNED, VANILLA = "fairface", "fairface_vanilla"

# Best accuracy and its loss, vanilla accuracy; least absolute disparity and its loss, vanilla disparity. In percent.
DISPARITY_TABLE_2 = {
    "cfd": (98.33, "A", 97.29, 0.98, "Cos", 4.57),
    "celebset": (99.56, "Co+A+T", 99.69, 0.62, "Co+A+T", 0.13),
    "farface": (93.07, "Co+A+T", 91.68, 12.78, "Co+A+T", 16.43),
    "lfw": (97.76, "CE", 96.94, 0.34, "Cos", 3.74),
    "utkface": (93.70, "Co+A+T", 94.73, 0.03, "T", 0.20),
    "celeba": (90.14, "Co+A+T", 90.35, 0.79, "Co+A+T", 6.78),
}

# Loss, data set, male and female shift: at the highest accuracy, then at the lowest disparity.
DISPARITY_TABLE_3 = {
    "lbfc_b": (("A+T", "cfd", 9.814, 9.952), ("A+T", "utkface", 5.390, 5.409)),
    "lbfc_b+r": (("A+T", "cfd", 8.185, 8.330), ("A", "lfw", 8.413, 8.966)),
    "lbfc_b+2": (("A", "cfd", 36.926, 37.569), ("A", "utkface", 21.442, 21.438)),
    "lbfc_b+2+r": (("A+T", "cfd", 29.853, 30.153), ("A", "utkface", 19.831, 19.792)),
    "vit_cls": (("A", "cfd", 25.086, 24.903), ("A", "lfw", 26.301, 24.969)),
    "vit_m": (("A", "celebset", 18.993, 18.744), ("T", "celebset", 15.270, 15.217)),
    "vit_cls+m": (("A+T", "cfd", 21.618, 21.693), ("Co+A+T", "cfd", 23.557, 23.724)),
    "iblip": (("Co+A+T", "celebset", 12.551, 12.635), ("Co+A+T", "celebset", 12.551, 12.635)),
}

# The second loss that the paper prints for two of those entries, by architecture and position.
DISPARITY_TABLE_3_TIES = {
    ("vit_m", 0): ("Cos", "celebset", 25.381, 24.798),
    ("iblip", 1): ("Cos", "celebset", 82.551, 82.964),
}

# Learning rate, optimiser and epochs, in the order of Tables 5 to 14.
DISPARITY_TABLE_4 = {
    "lbfc_b": (9e-3, "sgd", 100),
    "lbfc_b+r": (2e-3, "sgd", 100),
    "lbfc_b+ra": (9e-3, "sgd", 100),
    "lbfc_b+2": (1e-3, "sgd", 100),
    "lbfc_b+2+r": (9e-3, "sgd", 100),
    "lbfc_b+2+ra": (6e-4, "sgd", 100),
    "vit_cls": (7e-4, "adamw", 100),
    "vit_m": (3e-5, "adamw", 100),
    "vit_cls+m": (1e-4, "adamw", 100),
    "iblip": (2e-3, "adamw", 100),
}

DISPARITY_SHIFTS = Path(__file__).with_name("published_shifts.csv")
"""Tables 5 to 14."""
