"""A page that shows what a store holds, and whether its labels fit its pixels."""

from hograspnet_io.report.agreement import measure_agreement
from hograspnet_io.report.findings import Findings
from hograspnet_io.report.lens import LensFit, fit_lenses
from hograspnet_io.report.page import write_report

__all__ = ["Findings", "LensFit", "fit_lenses", "measure_agreement", "write_report"]
