#include "daemon/dump/task.h"

#include "os/message.h"

namespace uctrace::abi {
UCTRACE_FIELDS(SchedulingRow, monotonic_ns, cpu, delay, all_cpu, all_system, all_delay,
               minor_faults, major_faults, io_bytes, busy_threads, busy_cpus)
}  // namespace uctrace::abi

namespace uctrace::daemon {

UCTRACE_FIELDS(Task, reason, death, last_progress, stood_until, in_long_wait, usage, scheduling,
               trace_problem, gpus, to_memory, only_tables, held, requested_work_path, may_spill,
               excess, uid, gid, adopted, segment, pid, has_root, work_path, stall_timeout,
               record_num, exit_dumps, full_history, max_trace_bytes, serves_node, min_free,
               max_trace_bytes_in_node, work_path_error, without_records, without_lines,
               without_stacks, without_own_path, without_last_path)
UCTRACE_FIELDS(Reply, stage, report, outcome, lacked_memory, held, bytes, overwritten, dropped,
               malformed)

std::string Pack(const Task& task) { return os::Pack(task); }
std::string Pack(const Reply& reply) { return os::Pack(reply); }
std::optional<Task> UnpackTask(std::string_view message) { return os::Unpack<Task>(message); }
std::optional<Reply> UnpackReply(std::string_view untrusted) {
  return os::Unpack<Reply>(untrusted);
}

}  // namespace uctrace::daemon
