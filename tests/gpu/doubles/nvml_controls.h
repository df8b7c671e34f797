// How a test steers the double of NVML, in whatever process has loaded it: by files in one folder.
// Without them, every GPU of gpus.h is healthy and has no process. N is a GPU's index.
//
//   N.xids        Each line that is appended is an Xid error, for those who have registered by
//   then. N.processes   Lines of "PID BYTES". BYTES is -1 if the driver does not know them.
//   N.figures     "CORRECTED UNCORRECTED USED_BYTES PER_CENT THROTTLING_BITS"
//   N.FUNCTION    What that function does instead of its work; N.any is for all of them:
//                   a number  it returns that nvmlReturn_t
//                   hang      it does not return while the file exists
//                   crash     it aborts the process
//   driver.FUNCTION   Likewise, for functions that concern no GPU.
//   calls         If it exists, each call appends "PID UID N FUNCTION"; N is -1 for the driver.
#pragma once

#define NVML_DOUBLE_FOLDER "/dev/shm/made-up-nvml/"
