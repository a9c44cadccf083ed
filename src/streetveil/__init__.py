"""Streetveil finds faces and licence plates in photos, panoramas and video, and destroys them.

The names in `__all__` are the public interface. The modules below them may change.
"""

from streetveil.candidates import Candidates
from streetveil.errors import InputError, StreetveilError, UnreachableError, UsageError
from streetveil.evaluate.calibration import Calibration
from streetveil.evaluate.evaluation import Criteria, Evaluation
from streetveil.evaluate.shadow import Comparison
from streetveil.kinds import Kind
from streetveil.pipeline.arrays import Redacted, blur_array, detect_array
from streetveil.pipeline.detection import DetectionSummary, detect_files
from streetveil.pipeline.job import Machines, Rollout, blur_files
from streetveil.pipeline.measuring import calibrate_files, compare_files, evaluate_files
from streetveil.pipeline.summary import Failure, Summary
from streetveil.pipeline.verification import Finding, Verdict, verify_files
from streetveil.regions import Region
from streetveil.settings import Settings, read_settings

__all__ = [
    "Calibration",
    "Candidates",
    "Comparison",
    "Criteria",
    "DetectionSummary",
    "Evaluation",
    "Failure",
    "Finding",
    "InputError",
    "Kind",
    "Machines",
    "Redacted",
    "Region",
    "Rollout",
    "Settings",
    "StreetveilError",
    "Summary",
    "UnreachableError",
    "UsageError",
    "Verdict",
    "blur_array",
    "blur_files",
    "calibrate_files",
    "compare_files",
    "detect_array",
    "detect_files",
    "evaluate_files",
    "read_settings",
    "verify_files",
]
