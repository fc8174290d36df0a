"""How builds look for a GPU toolkit."""

from rules.core.regex import regex

COMPILERS = ("nvcc", "hipcc", "amdclang++")
PACKAGES = ("cuda", "cudatoolkit", "hip")
"""For `find_package`, in lower case."""
TARGETS = ("CUDA::", "hip::")
"""How the names of those packages' imported targets start."""
LANGUAGES = ("CUDA", "HIP")
IN_TOOLKIT = regex(r"^/.*(cuda|rocm|nvcc|hipcc)")
"""A path outside the repository."""
MAY_GO_WITHOUT = regex(
    r"(?i)\$[({](shell|wildcard) .{0,200}(cuda|rocm|nvcc|hipcc)|check_language *\( *(cuda|hip)"
    r"|find_package *\( *(cuda|cudatoolkit|hip)\b(?![^)]{0,200}required)"
)
"""Whether a build file is worth reading for it."""
