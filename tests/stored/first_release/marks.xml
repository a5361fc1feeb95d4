<?xml version='1.0' encoding='utf-8'?>
<testsuites><testsuite failures="2" errors="0" skipped="0" name="triton-mutate" tests="2"><testcase classname="Student A" name="relu-e1de8282"><failure message="out_of_bounds">program 0, lane 37, reads offset 37 of `x`, which has shape (37,) and strides (1,)
line 15
case: x=float32[37]</failure></testcase><testcase classname="Student B" name="relu-c2c9d4e2"><failure message="out_of_bounds">program 0, lane 37, writes offset 37 of the output allocated on line 21, which has 37 elements
line 16
case: x=float32[37]</failure></testcase></testsuite></testsuites>
