#include "cli/print/output.h"

#include "os/output_file.h"

namespace uctrace::cli {

void Output::Flush() {
  if (fd_ < 0) return;
  if (error_ == 0) error_ = os::WriteFully(fd_, buffer_);
  buffer_.clear();
}

}  // namespace uctrace::cli
