"""Every bound on what a candidate may bring or use. docs/grading.md lists them for users."""

TIMEOUT_SECONDS = 60.0
SOURCE_BYTES = 2**20
REPLY_CHARACTERS = 2**18  # code is looked for in this much of the end of a reply, so it is never too large
ROW_CHARACTERS = 2**24  # of a file of replies
UPLOAD_BYTES = 2**26  # one student's zip, unpacked
IR_CHARACTERS = 2**22
MESSAGE_CHARACTERS = 2000
REPLY_BYTES = 2**26
STEPS = 8192  # launches, fills and copies in one call
CONFIGS = 1024
SANDBOX_MEMORY_BYTES = 2**31  # beyond what importing torch and triton takes
SCRATCH_FILE_BYTES = 2**26
CONSTANT_BYTES = 2**25  # a tensor that the launcher computes with torch
BUFFER_BYTES = 72 * 2**30  # all buffers of one call; only the pages that are touched cost memory
SIMULATOR_MEMORY_BYTES = 2**32
SIMULATED_ELEMENTS = 2**26  # the inputs of one case, or one fill or copy

# What the grader says of a call that it cannot follow at this size. It tries the largest cases smaller instead.
TOO_MANY_STEPS = f"the launcher makes more than {STEPS} launches, fills and copies in one call"
TOO_LARGE_A_CONSTANT = f"the launcher computes a tensor of more than {CONSTANT_BYTES >> 20} MiB with torch"
TOO_MANY_BUFFERS = f"the launcher allocates more than {BUFFER_BYTES >> 30} GiB in all, whatever it frees on the way"
