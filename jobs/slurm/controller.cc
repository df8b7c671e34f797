#include "jobs/slurm/controller.h"

#include <tuple>

#include "jobs/slurm/tool.h"

namespace uctrace::jobs {
namespace {

constexpr std::chrono::seconds kControllerTimeout{30};
// A batch script may launch a thousand programs that fail.
constexpr size_t kLongestComment = 900;

// It is on the command line of a tool, and comes from the job's own record.
bool IsNumeric(const std::string& id) {
  return !id.empty() && id.find_first_not_of("0123456789.") == std::string::npos;
}

}  // namespace

// For an array's number, that shows all its tasks.
std::string ShownField(const std::string& number, const std::string& name, const char* ends) {
  static const Result<ToolOutput> shown =
      RunTool({"scontrol", "show", "job", number}, kControllerTimeout);
  if (!shown) return "";
  const std::string text = "\n" + shown->out;
  const size_t begin = text.find("\nJobId=" + number + " ");
  const size_t field = text.find(" " + name + "=", begin);
  if (field >= text.find("\nJobId=", begin + 1)) return "";
  const size_t value = field + name.size() + 2;
  return text.substr(value, text.find_first_of(ends, value) - value);
}

Status AddToComment(const std::string& number, const std::string& text) {
  // Of a job that Slurm has forgotten, the user's own comment would be lost.
  if (!IsNumeric(number) || ShownField(number, "JobState", " \n").empty()) return Ok{};
  std::string comment = ShownField(number, "Comment", "\n");
  comment.erase(comment.find_last_not_of(' ') + 1);
  if (comment.size() > kLongestComment) return Ok{};
  comment += (comment.empty() ? "" : "; ") + text;
  // The array's own number would stand for all of its tasks.
  const std::string task = ShownField(number, "ArrayTaskId", " \n");
  const std::string id =
      task.empty() ? number : ShownField(number, "ArrayJobId", " \n") + "_" + task;
  const Result<ToolOutput> updated =
      RunTool({"scontrol", "update", "JobId=" + id, "Comment=" + comment}, kControllerTimeout);
  // Accounting takes the comment as the job ends, and later only from sacctmgr.
  const Result<ToolOutput> running =
      RunTool({"squeue", "--noheader", "--states=RUNNING", "--jobs=" + id}, kControllerTimeout);
  if (running && !running->out.empty()) return updated ? Status(Ok{}) : updated.error();
  if (comment.find_first_of("'\"") != std::string::npos) return Ok{};  // It would end the text.
  // This fails at a site without accounting.
  std::ignore = RunTool({"sacctmgr", "--immediate", "modify", "job", "where", "JobId=" + number,
                         "set", "Comment=" + comment},
                        kControllerTimeout);
  return Ok{};
}

Status CancelStep(const std::string& step) {
  if (!IsNumeric(step) || step.find('.') == std::string::npos)
    return Error{"it is no step of Slurm's"};
  const Result<ToolOutput> cancelled = RunTool({"scancel", step}, kControllerTimeout);
  return cancelled ? Status(Ok{}) : cancelled.error();
}

}  // namespace uctrace::jobs
