#include "agent/layers/application/entries.h"

#include "agent/layers/application/guard.h"
#include "agent/runtime/daemon_link.h"
#include "agent/runtime/symbols.h"

#define UCTRACE_NO_ANNOTATIONS
#include "recorder/uctrace.h"

namespace uctrace::agent::application {
namespace {

void Dump() {
  if (TryEnter()) RequestDumpForApplication();
}

}  // namespace

UCTRACE_EXPORT constinit const uctrace_agent_ uctrace_agent_1 = {
    sizeof(uctrace_agent_), Mark, Leave, Open, Print, Format, Record, Dump};

}  // namespace uctrace::agent::application
