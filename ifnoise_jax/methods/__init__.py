"""Every method, by name. A method is a function from its settings to a recipe."""

from collections.abc import Callable
from typing import NamedTuple

from . import (
    cores,
    dmi,
    elr,
    forward,
    ilfc,
    information_fusion,
    plain,
    plc,
    ptd,
    ptm,
    reweight,
    total_variation,
    tv_if,
)
from .protocol import Recipe


class Entry(NamedTuple):
    build: Callable[..., Recipe]
    paper: str
    needs_labels: bool = False  # all rows' labels, before the first step


_IF = "Jiang et al., ICLR 2022"
_TV = "Zhang, Niu and Sugiyama, ICML 2021"

METHODS = {
    "tv-if": Entry(tv_if.tv_if, "this library"),
    "if-f": Entry(information_fusion.if_f, _IF),
    "if-f-v": Entry(information_fusion.if_f_v, _IF),
    "if-r": Entry(information_fusion.if_r, _IF),
    "ptm-f": Entry(ptm.ptm_f, _IF),
    "ptm-f-v": Entry(ptm.ptm_f_v, _IF),
    "tvd": Entry(total_variation.tvd, _TV),
    "tvg": Entry(total_variation.tvg, _TV),
    "ce": Entry(plain.ce, "no correction"),
    "ls": Entry(plain.ls, "Szegedy et al., CVPR 2016"),
    "mae": Entry(plain.mae, "Ghosh et al., AAAI 2017"),
    "gce": Entry(plain.gce, "Zhang and Sabuncu, NeurIPS 2018"),
    "forward": Entry(forward.forward, "Patrini et al., CVPR 2017"),
    "backward": Entry(forward.backward, "Patrini et al., CVPR 2017"),
    "dual-t": Entry(forward.dual_t, "Yao et al., NeurIPS 2020"),
    "reweight": Entry(reweight.reweight, "Liu and Tao, TPAMI 2015"),
    "t-revision": Entry(reweight.t_revision, "Xia et al., NeurIPS 2019"),
    "ptd-f": Entry(ptd.ptd_f, "Xia et al., NeurIPS 2020"),
    "ptd-f-v": Entry(ptd.ptd_f_v, "Xia et al., NeurIPS 2020"),
    "dmi": Entry(dmi.dmi, "Xu et al., NeurIPS 2019"),
    "ilfc": Entry(ilfc.ilfc, "Berthon et al., ICML 2021", needs_labels=True),
    "elr": Entry(elr.elr, "Liu et al., NeurIPS 2020"),
    "plc": Entry(plc.plc, "Zhang et al., ICLR 2021", needs_labels=True),
    "cores": Entry(cores.cores, "Cheng et al., ICLR 2021"),
}
