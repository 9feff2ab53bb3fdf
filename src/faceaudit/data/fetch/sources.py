"""List where each data set and model comes from, and locate its download in the cache.

Every start-up reads this module, so it uses the standard library only.
"""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from faceaudit.errors import UserError

Use = Literal["keep", "unpack", "fairface-train", "fairface-val"]


@dataclass(frozen=True)
class Remote:
    """One file at an open address.

    Attributes:
        name: What the file is called in a mirror, and in the result if it is kept.
        checksum: `sha256:HEX`, or `md5:HEX` where no other is published.
        use: Whether the file is kept as it is, unpacked, or written out as FairFace's images and labels.
    """

    name: str
    url: str
    checksum: str
    use: Use = "keep"


@dataclass(frozen=True)
class Checkpoint:
    """A sharded checkpoint on the Hugging Face Hub, of which only some tensors are wanted.

    Attributes:
        files: Patterns of the small files to fetch, beside the index of the shards.
        tensors: Prefixes of the wanted tensors' names. Shards without any are left alone.
    """

    repository: str
    revision: str
    files: tuple[str, ...]
    tensors: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    """A data set or a model's weights. `how` tells a person where to get it, and on what terms."""

    title: str
    how: str
    files: tuple[Remote, ...] = ()
    checkpoint: Checkpoint | None = None

    @property
    def open(self) -> bool:
        """Whether faceaudit can download it: it needs no agreement, and it is pinned."""
        return bool(self.files or self.checkpoint)

    @property
    def is_file(self) -> bool:
        """Whether the download is one file, as opposed to a folder."""
        return [remote.use for remote in self.files] == ["keep"]


def _remote(url: str, checksum: str, use: Use = "keep") -> Remote:
    """Return a `Remote` that is named after the last part of its URL."""
    return Remote(url.rpartition("/")[2], url, checksum, use)


_CACHE = "<faceaudit cache>/"
_HUB = "https://huggingface.co"
_FAIRFACE = f"{_HUB}/datasets/HuggingFaceM4/FairFace/resolve/54d573cdb8b5af490ba8da9da2799628f6e5c496/0.25"
_LFW_GENDER = "https://raw.githubusercontent.com/keyork/cpd-2020-summer/a9664cd61f616e65b1fae5c027c23097c598ef93/label"
_LFW_RACE = (
    "https://raw.githubusercontent.com/usc-sail/mica-race-from-face/966be63332207f02467fe10df0ae2e6c24a6b57e"
    "/lfw_race_dict.json"
)
_MOBILEFACENET = (
    "https://raw.githubusercontent.com/foamliu/MobileFaceNet/a6cc9032a659b615f477833e1a70b5e7931bcccc"
    "/weights/MobileFaceNet.onnx"
)
_YUNET = (
    "https://raw.githubusercontent.com/ShiqiYu/libfacedetection.train/0047ac24afb1a50a0c6105001c89d1b5b805dbf1"
    "/onnx/yunet_n_dynamic.onnx"
)
_DRIVE = "https://drive.usercontent.google.com/download?export=download&confirm=t&id="

SOURCES: dict[str, Source] = {
    "yunet": Source(
        "YuNet face detector",
        f"Get yunet_n_dynamic.onnx from {_YUNET} (Apache-2.0).",
        (_remote(_YUNET, "sha256:104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12"),),
    ),
    "sface": Source(
        "SFace",
        f"Get face_recognition_sface_2021dec.onnx from {_HUB}/opencv/face_recognition_sface (OpenCV Zoo; Apache-2.0).",
        (
            _remote(
                f"{_HUB}/opencv/face_recognition_sface/resolve/3d7082438a6e4551e840c9b2bb60b71e8da4b524"
                "/face_recognition_sface_2021dec.onnx",
                "sha256:0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
            ),
        ),
    ),
    "instructblip": Source(
        "InstructBLIP (Vicuna-7B)",
        f"Get it from {_HUB}/Salesforce/instructblip-vicuna-7b, on the terms of its model card. Needed are the "
        "configuration, qformer_tokenizer/, the index, and the shards that hold the vision encoder and the Q-Former.",
        checkpoint=Checkpoint(
            "Salesforce/instructblip-vicuna-7b",
            "19103d0c5b5263c8a7891012e08573439fb6607f",
            files=("config.json", "preprocessor_config.json", "processor_config.json", "qformer_tokenizer/*"),
            tensors=("vision_model.", "qformer.", "query_tokens"),
        ),
    ),
    "lfw": Source(
        "Labeled Faces in the Wild",
        "Unpack lfw.tgz (https://ndownloader.figshare.com/files/5976018) and put pairs.txt beside the images' folder, "
        "with female_names.txt and male_names.txt, the gender lists of Afifi and Abdelhamed. For research.",
        (
            Remote(
                "lfw.tgz",
                "https://ndownloader.figshare.com/files/5976018",
                "sha256:055f7d9c632d7370e6fb4afc7468d40f970c34a80d4c6f50ffec63f5a8d536c0",
                "unpack",
            ),
            Remote(
                "pairs.txt",
                "https://ndownloader.figshare.com/files/5976006",
                "sha256:ea42330c62c92989f9d7c03237ed5d591365e89b3e649747777b70e692dc1592",
            ),
            _remote(
                f"{_LFW_GENDER}/female_names.txt",
                "sha256:4e70a3d901e2ebe6a93b2e706376020c4d50e4ea972868061fd79fd1076b0465",
            ),
            _remote(
                f"{_LFW_GENDER}/male_names.txt",
                "sha256:2abf7a487ff94869a125cb03c71431139fb64f5aac5cb33f061bb95516f92db3",
            ),
        ),
    ),
    "fairface": Source(
        "FairFace",
        "Get the images with padding 0.25 and both label files through https://github.com/dchen236/FairFace, so that "
        "one folder holds train/, val/, fairface_label_train.csv and fairface_label_val.csv. CC BY 4.0.",
        (
            _remote(
                f"{_FAIRFACE}/train-00000-of-00002-d405faba4f4b9b85.parquet",
                "sha256:acebfc4a735050d0ee618b3c690ad91e1b11bcc25151f398f06990bc15e99d06",
                "fairface-train",
            ),
            _remote(
                f"{_FAIRFACE}/train-00001-of-00002-dd3cb68164727418.parquet",
                "sha256:e8ec1fb27f0745c166b218708bf4923811cd41d85cb998f09f8f624b0eb40326",
                "fairface-train",
            ),
            _remote(
                f"{_FAIRFACE}/validation-00000-of-00001-951dbd63c8724ee1.parquet",
                "sha256:d0cfac2888356b3d3fa3d837bc30961d8c860934e4c5df862e8cb87812bfa137",
                "fairface-val",
            ),
        ),
    ),
    "utkface": Source(
        "UTKFace",
        "Unpack the aligned and cropped faces, UTKFace.tar.gz; see https://github.com/aicip/UTKFace. For "
        "non-commercial research only, whatever a mirror's licence tag says.",
        (
            _remote(
                f"{_HUB}/datasets/py97/UTKFace-Cropped/resolve/e80f21fb21fa3631380c3cb634b79be3ac2f4cba/UTKFace.tar.gz",
                "sha256:2c0655397b498e81b82d685ee74bee8c2e4364a5897caf3afec6ea48929024a7",
                "unpack",
            ),
        ),
    ),
    "celeba": Source(
        "CelebA",
        "Get img_align_celeba.zip and the annotation files from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html; "
        "Kaggle's copy serves too. For non-commercial research only.",
        (
            Remote(
                "list_attr_celeba.txt", f"{_DRIVE}0B7EVK8r0v71pblRyaVFSWGxPY0U", "md5:75e246fa4810816ffd6ee81facbd244c"
            ),
            Remote(
                "identity_CelebA.txt",
                f"{_DRIVE}1_ee_0u7vcNLOfNLegJRHmolfH5ICW-XS",
                "md5:32bd1bd63d3c78cd57e08160ec5ed1e2",
            ),
            Remote(
                "list_landmarks_align_celeba.txt",
                f"{_DRIVE}0B7EVK8r0v71pd0FJY3Blby1HUTQ",
                "md5:cc24ecafdb5b50baae59b03474781f8c",
            ),
            Remote(
                "list_eval_partition.txt",
                f"{_DRIVE}0B7EVK8r0v71pY0NSMzRuSXJEVkk",
                "md5:d32c9cbf5e040fd4025c592c306e6668",
            ),
            Remote(
                "img_align_celeba.zip",
                f"{_DRIVE}0B7EVK8r0v71pZjFTYXZWM3FlRnM",
                "md5:00d2c5bc6d35e252742224ab0c1e8fcb",
                "unpack",
            ),
        ),
    ),
    "rfw": Source(
        "Racial Faces in-the-Wild",
        "Request it through http://whdeng.cn/RFW/testing.html, then unpack test.tar.gz (images and landmarks) or "
        "RFW_test.tar.gz (.bin pair files). For non-commercial research only; it may not be passed on.",
    ),
    "bupt": Source(
        "BUPT-Balancedface",
        "Request it from the makers of RFW (http://whdeng.cn/RFW/testing.html). Unpack "
        "rec_for_mxnet/Equalizedface.tar.gz and put train_balancedface.lst beside train.rec. Their agreement applies.",
    ),
    "bfw": Source(
        "Balanced Faces in the Wild",
        "Get BFW-Release.zip through https://github.com/visionjo/facerec-bias-bfw and unpack it. For non-commercial "
        "research and education only; the images may not be passed on.",
    ),
    "adience": Source(
        "Adience",
        "Get a login at https://talhassner.github.io/home/projects/Adience/Adience-data.html, unpack aligned.tar.gz "
        "and put fold_0_data.txt to fold_4_data.txt beside aligned/. Its authors' terms apply.",
    ),
    "cfd": Source(
        "Chicago Face Database",
        "Request version 3.0, with CFD-MR and CFD-INDIA, at https://www.chicagofaces.org and unpack it. It may not be "
        "passed on.",
    ),
    "fhibe": Source(
        "Fair Human-Centric Image Benchmark",
        "Register at https://fairnessbenchmark.ai.sony/download, and unpack the latest downsampled_public archive. "
        "People may withdraw their consent, so replace it when a new one appears.",
    ),
    "celebset": Source(
        "CelebSET",
        "There is no public release. Ask its authors (Raji et al. 2020, arXiv:2001.00964), then list the images in a "
        "face table with the columns path, gender and, if known, identity.",
    ),
    "farface": Source(
        "FARFace",
        "There is no public release. Ask its authors (Jaiswal et al.), then list the images in a face table with the "
        "columns path, gender and, if known, identity.",
    ),
    "adaface_r50_casia": Source(
        "AdaFace R50, trained on CASIA-WebFace",
        "Get the checkpoint 'R50, CASIA-WebFace' through the README of https://github.com/mk-minchul/AdaFace. It lies "
        "on Google Drive without a published checksum.",
    ),
    "elasticface_cos_r50_casia": Source(
        "ElasticFace-Cos R50, trained on CASIA-WebFace",
        "Ask its authors for the backbone's checkpoint: https://github.com/fdbtrs/ElasticFace links only R100 weights "
        "trained on MS1MV2. CC BY-NC-SA 4.0.",
    ),
    "vit_face": Source(
        "ViT-Face P12S8",
        "Get Backbone_VITs_Epoch_2_Batch_12000_Time_2021-03-17-04-05_checkpoint.pth through the README of "
        "https://github.com/zhongyy/Face-Transformer. It lies on Google Drive without a published checksum.",
    ),
    "fairface_resnet34": Source(
        "FairFace ResNet-34",
        "Get the seven-race model (res34_fair_align_multi_7_20190809.pt or fairface_alldata_20191111.pt) through the "
        "README of https://github.com/dchen236/FairFace. It lies on Google Drive without a published checksum.",
    ),
}
SOURCES["mobilefacenet"] = Source(
    "MobileFaceNet",
    f"Get MobileFaceNet.onnx from {_MOBILEFACENET} (Apache-2.0).",
    (_remote(_MOBILEFACENET, "sha256:b7120c095d60094f28a4a54ba6a8bf51b297a6273fb40ef6350dfec1f63d9507"),),
)
SOURCES["lfw_with_race"] = Source(
    "Labeled Faces in the Wild, with labels of race",
    f"{SOURCES['lfw'].how} Add lfw_race_dict.json from {_LFW_RACE} (MIT licence).",
    (
        *SOURCES["lfw"].files,
        _remote(_LFW_RACE, "sha256:69681176c110e4b4d55afc071cda42f60333eb15a20a6f69c99b3bd090b4d16c"),
    ),
)


def cache_folder() -> Path:
    """Return `$FACEAUDIT_CACHE`, else `faceaudit` in the user's cache folder (`$XDG_CACHE_HOME` or `~/.cache`)."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "faceaudit"
    return Path(os.environ.get("FACEAUDIT_CACHE") or default).expanduser().absolute()


def cache_path(name: str) -> Path:
    """Return where `download` puts a source: a file for a one-file model, else the folder that its reader opens.

    The path names the pins and not the addresses, so it changes exactly when the content does.
    """
    if name not in SOURCES:
        raise UserError(f"'{name}' is no known data set or model; choose from {', '.join(SOURCES)}")
    source = SOURCES[name]
    pins = [(remote.name, remote.checksum, remote.use) for remote in source.files], source.checkpoint
    digest = hashlib.sha256(repr(pins).encode()).hexdigest()[:12]
    suffix = Path(source.files[0].name).suffix if source.is_file else ""
    return cache_folder() / f"{name}-{digest}{suffix}"


def hide_cache_folder(text: str) -> str:
    """Return a path or JSON with a placeholder for the cache folder, so that results do not depend on its location."""
    return text.replace(f"{cache_folder()}/", _CACHE)


def restore_cache_folder(text: str) -> str:
    """Return the text with the cache folder in place of the placeholder that `hide_cache_folder` wrote."""
    return text.replace(_CACHE, f"{cache_folder()}/")
