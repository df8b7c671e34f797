// In place of this folder's other files, in a build without libotf2.
#include "export/formats.h"

namespace uctrace::exports {

Result<Otf2Archive> WriteOtf2(const Input& /*input*/, const std::string& /*name*/) {
  return Error{"this uctrace was built without the OTF2 library; a release has it"};
}

}  // namespace uctrace::exports
