"""YCB's own names for the objects that datasets share."""

import re

_YCB_NAME = re.compile(r"\d{3}(-[a-z])?_[a-z_]+")
_OF_HOGRASPNET = (
    "002_master_chef_can 003_cracker_box 010_potted_meat_can 011_banana 013_apple "
    "023_wine_glass 024_bowl 025_mug 029_plate 031_spoon 032_knife 033_spatula 037_scissors "
    "040_large_marker 041_small_marker 044_flat_screwdriver 048_hammer 055_baseball "
    "058_golf_ball 062_dice"
)
# By source format. Another dataset's "mug" or "banana" is not YCB's.
_ALIASES = {
    "hograspnet": {name[4:]: name for name in _OF_HOGRASPNET.split()}
    | {"Scrub_cleanser_bottle": "021_bleach_cleanser"},
    "oakink": {
        "Y03006": "006_mustard_bottle",
        "Y03021": "021_bleach_cleanser",
        "Y27035": "035_power_drill",
        "Y29040": "040_large_marker",
        "Y35037": "037_scissors",
    },
}


def ycb_name(source_format: str, object_name: str) -> str | None:
    """Return the YCB object that a store's `object_name` stands for, if any."""
    if _YCB_NAME.fullmatch(object_name):
        return object_name
    return _ALIASES.get(source_format, {}).get(object_name)
