#include <sstream>

#include "cli/manual/manual.h"

namespace uctrace::cli {
namespace {

constexpr char kOverview[] = R"roff(.SH NAME
uctrace\-ctl \- record MPI jobs over UCX, and say why they crashed or hung
.SH SYNOPSIS
.B uctrace\-ctl
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
uctrace is a flight recorder.
Each rank writes its MPI, UCP and UCT events to shared memory that outlives it.
When a rank fails a call, stalls or ends,
.BR uctraced (8)
saves that record in a directory below the work path.
.B uctrace\-ctl
runs jobs that way and reads their records.
.SH COMMANDS
{}.SH ENVIRONMENT
A flag comes before a variable, and a variable before
.BR uctrace.toml (5).
.TP
.B UCTRACE_WORK_PATH
Where dumps go, and where commands look for them.
.TP
.B UCTRACE_STALL_TIMEOUT
How long a rank may wait before its job is dumped: 90, 500ms or 5m. 0 is off.
.TP
.B UCTRACE_RECORD_NUM
How many dumps of a living process are kept, from 10 to 1000.
.TP
.B UCTRACE_DEVICE_FLUSH_TIMEOUT
How long a dump waits for the state of a GPU, from 0 to 180000 milliseconds.
.TP
.BR UCTRACE_TRACE ", " UCTRACE_TRACE_SIZE
With 1, the whole run is kept, as with run \-\-trace, up to that size on each node.
.TP
.B UCTRACE_BUFFER_SIZE
History per thread, such as 4M.
.TP
.B UCTRACE_SOCKET
Where the node's daemon listens.
.TP
.B UCTRACE_CONFIG
A settings file to read in place of
.IR /etc/uctrace/uctrace.toml .
.TP
.B UCTRACE_DISABLE
With 1, nothing is recorded.
.TP
.B UCTRACE_LOG
With 1, each rank says on stderr what is recorded, and why not.
.SH EXIT STATUS
0 when the command has answered, whatever the verdict; 1 when it could not; 2 on bad usage.
.B run
ends as its command ended.
.SH SEE ALSO
.BR uctrace.toml (5),
.BR uctraced (8),
and the pages in
.I share/doc/uctrace
of this installation.
)roff";

std::string Literal(const std::string& text) {
  return "\\&" + Replaced(Replaced(Replaced(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq");
}

// Help text is filled anew. Indented lines keep their layout, and `code` becomes bold.
std::string Prose(const std::string& text) {
  std::string roff;
  bool bold = false;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const bool laid_out = line.starts_with(' ');
    if (laid_out) roff += ".nf\n";
    for (const char letter : line.empty() ? ".sp" : Literal(line)) {
      if (letter == '`') {
        bold = !bold;
        roff += bold ? "\\fB" : "\\fR";
      } else {
        roff += letter;
      }
    }
    roff += laid_out ? "\n.fi\n" : "\n";
  }
  return roff;
}

// Without hyphenation, which would break the names of options and variables.
std::string Title(const std::string& name) {
  return fmt::format(".TH {} 1 \"\" \"uctrace {}\" \"uctrace\"\n.nh\n.ad l\n", name,
                     UCTRACE_VERSION);
}

std::string Item(const ManualOption& option) {
  std::string names;
  for (const std::string& name : option.names) {
    names += fmt::format("{}\\fB{}\\fR", names.empty() ? "" : ", ", Literal(name));
  }
  if (!option.value.empty()) names += " \\fI" + Literal(option.value) + "\\fR";
  return fmt::format(".TP\n{}\n{}{}", names, Prose(option.help),
                     option.repeated ? "(may be repeated)\n" : "");
}

}  // namespace

std::string OverviewPage(const Manual& manual) {
  std::string commands;
  for (const ManualEntry& entry : manual) {
    commands += fmt::format(".TP\n.BR uctrace\\-ctl\\-{} (1)\n{}", entry.help.name,
                            Prose(entry.help.summary));
  }
  return Title("uctrace-ctl") + fmt::format(kOverview, commands);
}

std::string CommandPage(const ManualEntry& entry) {
  const Help& help = entry.help;
  std::string page = Title("uctrace-ctl-" + help.name);
  page += fmt::format(".SH NAME\nuctrace\\-ctl\\-{} \\- {}", help.name, Prose(help.summary));
  page += fmt::format(".SH SYNOPSIS\n\\fBuctrace\\-ctl {}\\fR [\\fIOPTIONS\\fR]", help.name);
  for (const ManualOption& word : entry.positionals) page += " [\\fI" + word.value + "\\fR]";
  if (entry.takes_command) page += R"( \fB\-\-\fR \fICOMMAND\fR...)";
  page += "\n.SH DESCRIPTION\n" + Prose(help.summary + ".\n\n" + help.details) + ".SH OPTIONS\n";
  for (const ManualOption& word : entry.positionals) {
    page += ".TP\n.I " + word.value + "\n" + Prose(word.help);
  }
  for (const ManualOption& option : entry.options) page += Item(option);
  page += ".SH EXAMPLES\n";
  for (const Example& example : help.examples) {
    page += fmt::format(".TP\n\\fBuctrace\\-ctl {}\\fR\n{}", Literal(example.arguments),
                        Prose(example.purpose));
  }
  return page + ".SH SEE ALSO\n.BR uctrace\\-ctl (1)\n";
}

}  // namespace uctrace::cli
