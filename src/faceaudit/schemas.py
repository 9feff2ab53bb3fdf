"""Declare the columns of each kind of Parquet file, as `name:type`.

A writer may leave out a column that ends in `?`, and add its own to a kind that ends in `...`.
"""

_RUN = "model:text seed:int dataset:text"
_INTERVAL = "low:real high:real"

# What an audit writes. Each also ends in `task`.
_MEASURES = {
    "metrics": f"by:text group:text metric:text operating_point:text value:real {_INTERVAL} errors:int total:int"
    " verdict:text note:text reference_group:text ratio:real ratio_low:real ratio_high:real differs:bool"
    " data_needed:real independent:bool",
    "setup": "problem:text cure:text judged:bool",
    "det": "by:text group:text threshold:real fmr:real fnmr:real",
    "distributions": "by:text group:text pairs:text score_from:real score_to:real count:int",
    "confusion": "by:text group:text label:text prediction:text count:int",
    "headcounts": "people:int",
    "cross_group": f"by:text group_a:text group_b:text value:real {_INTERVAL} errors:int total:int",
    "even_model": "by:text metric:text median:real high:real note:text",
    "comparison": f"reference:text by:text group:text metric:text operating_point:text difference:real {_INTERVAL}"
    " verdict:text",
    "resamples": "by:text group:text metric:text value:real people:real deviations:vector cases:text",
    "shifts": "reference:text group:text shift:real aligned_shift:real standard_error:real faces:int",
    "frequency": f"by:text group:text pairs:text band:int importance:real {_INTERVAL}",
    "band_spread": "by:text group:text pairs:text band:int std:real total:int left_out:int note:text",
    "band_tests": "by:text group:text band:int difference:real p_value:real significant:bool note:text",
    "band_differences": f"reference:text by:text group:text band:int difference:real {_INTERVAL} absolute:real",
}

SCHEMAS = {
    "faces": "path:text identity:text ...",
    "pairs": "a:row b:row genuine:bool fold:int drawn:bool",
    "notes": "dataset:text what:text count:int examples:text? task:text?",
    "groups": "dataset:text by:text group:text faces:int? people:int? task:text",
    "split": "split:text",
    "crops": "status:text reason:text photo:int repair:text faces:int face_size:float32? pose:float32?",
    "photo_quality": "brightness:float32 exposure:float32 sharpness:float32 face_size:float32 pose:float32",
    "failures": "dataset:text path:text status:text reason:text",
    "curves": "model:text seed:int epoch:int step:int loss:real learning_rate:real validation_loss:real"
    " validation_accuracy:real",
    "recipes": "model:text seed:int optimizer:text learning_rate:real epochs:int validation_accuracy:real chosen:text",
    "embeddings": "face:row embedding:vector mirrored:vector",
    "scores": "score:float32 score_mirrored:float32",
    "corrupted": "case:row probe:row scores:vector",
    "predictions": "model:text seed:int face:row probabilities:vector shift:float32? aligned_shift:float32?",
    "estimates": "face:row estimate:real",
    "importance": "model:text case:row importance:vector",
    "attributions": "model:text dataset:text face:row label:text prediction:text error:real steps:int values:vector"
    " pixels:vector",
    **{kind: f"{_RUN} {columns} task:text" for kind, columns in _MEASURES.items()},
    "run": f"{_RUN} task:text",  # for an audit to add its own columns to
    "attribution_means": "model:text dataset:text label:text faces:int right:int prediction:text error:real"
    " values:vector pixels:vector",
    "inputs": "input:text path:text files:int fingerprint:text missing:text",
    "runs": "model:text job:text device:text precision:text version:text libraries:text",
    "claims": "paper:text section:text claim:text verdict:text evidence:text",
    "seed_effects": "family:text dataset:text metric:text architectures:int seeds:int between_seeds:real"
    " between_losses:real seed_share:real note:text",
    "paper_table": "...",
}
