#include "daemon/gpu/news.h"

#include "model/text.h"
#include "os/helper.h"
#include "os/message.h"

namespace uctrace::daemon {

UCTRACE_FIELDS(GpuNews, index, call, call_steady, survey_steady, survey_finished, processes_time,
               listening_since, deafness)
UCTRACE_FIELDS(NvmlNews, gpu, state, count, trouble)

void Tell(const NvmlNews& news) { os::TellParent(os::Pack(news)); }

std::optional<NvmlNews> UnpackNews(std::string_view untrusted) {
  std::optional<NvmlNews> news = os::Unpack<NvmlNews>(untrusted);
  if (!news) return news;
  model::GpuState& state = news->state;
  for (std::string* text : {&news->trouble, &state.uuid, &state.pci, &state.name, &state.trouble}) {
    *text = model::Printable(*text);
  }
  return news;
}

}  // namespace uctrace::daemon
