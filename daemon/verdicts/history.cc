#include "daemon/verdicts/history.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sqlite3.h>

#include "daemon/host/log.h"
#include "daemon/watch/death_watch.h"
#include "os/fd.h"
#include "recorder/digest.h"
#include "store/write/spill.h"

namespace uctrace::daemon {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kRowsPerPage = 10'000;
constexpr int kPutsBetweenPrunes = 100;
// A launcher may use a key again, but not so soon.
constexpr model::DurationNs kLongestPause = 60 * config::kSecond;

// The columns are the fields of model::JobRow, in their order.
constexpr char kSchema[] = R"(
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = NORMAL;
  CREATE TABLE IF NOT EXISTS jobs (
    key TEXT, id TEXT, uid INTEGER, user TEXT, program TEXT, launcher TEXT, hosts TEXT,
    start_time_ns INTEGER, end_time_ns INTEGER, world_size INTEGER, ranks INTEGER,
    cores_per_rank INTEGER, running INTEGER, failed INTEGER, whole INTEGER, ending TEXT,
    verdict TEXT, culprit_hosts TEXT, site TEXT, headline TEXT);
  CREATE INDEX IF NOT EXISTS jobs_by_key ON jobs (uid, key);
  CREATE INDEX IF NOT EXISTS jobs_by_end ON jobs (end_time_ns);
  PRAGMA user_version = 1;)";

class Statement {
 public:
  template <typename... Values>
  Statement(sqlite3* database, const char* text, const Values&... values) : database_(database) {
    sqlite3_stmt* prepared = nullptr;
    code_ = sqlite3_prepare_v2(database, text, -1, &prepared, nullptr);
    statement_.reset(prepared);
    [[maybe_unused]] int place = 0;
    if (code_ == SQLITE_OK) (Bind(++place, values), ...);
  }

  // False after the last row, and on an error.
  template <typename... Values>
  bool Next(Values&... values) {
    if (code_ == SQLITE_OK || code_ == SQLITE_ROW) code_ = sqlite3_step(statement_.get());
    [[maybe_unused]] int column = 0;
    if (code_ == SQLITE_ROW) (Take(column++, values), ...);
    return code_ == SQLITE_ROW;
  }

  Status Finish() {
    while (Next()) continue;
    return code_ == SQLITE_DONE ? Status(Ok{}) : Error{sqlite3_errmsg(database_)};
  }

 private:
  void Bind(int place, int64_t value) { sqlite3_bind_int64(statement_.get(), place, value); }
  void Bind(int place, const std::string& value) {
    sqlite3_bind_text(statement_.get(), place, value.data(), static_cast<int>(value.size()),
                      SQLITE_TRANSIENT);
  }
  template <std::integral Number>
  void Take(int column, Number& value) {
    value = static_cast<Number>(sqlite3_column_int64(statement_.get(), column));
  }
  void Take(int column, std::string& value) {
    const unsigned char* text = sqlite3_column_text(statement_.get(), column);
    value = text == nullptr ? "" : reinterpret_cast<const char*>(text);
  }

  sqlite3* database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_{nullptr, sqlite3_finalize};
  int code_;
};

// SQLite's locks do not hold on NFS, where a work path may be.
Result<fs::path> FileOf(const Config& config) {
  if (config.settings.history.file) return *config.settings.history.file;
  if (config.is_service) return fs::path(config::kServiceHistory);
  const Result<fs::path> own = store::MakeSpillPath();
  if (!own) return own.error();
  return *own / fmt::format(".jobs-{:016x}.db", recorder::DigestText(config.work_path.c_str()));
}

}  // namespace

Result<bool> History::TryOpen(const fs::path& file) {
  std::error_code ignored;  // Opening names the cause.
  fs::create_directories(file.parent_path(), ignored);
  // SQLite would let all users read it.
  if (!os::ScopedFd(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600))) {
    return os::SystemError("cannot open it");
  }
  sqlite3* opened = nullptr;
  int code = sqlite3_open(file.c_str(), &opened);
  const std::shared_ptr<sqlite3> database(opened, sqlite3_close);
  int64_t version = 0;
  sqlite3_busy_timeout(opened, 1000);
  if (code == SQLITE_OK) Statement(opened, "PRAGMA user_version").Next(version);
  if (version > 1) return Error{"it was written by a newer uctrace"};
  if (code == SQLITE_OK) code = sqlite3_exec(opened, kSchema, nullptr, nullptr, nullptr);
  if (code != SQLITE_OK) {
    const bool corrupt = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    return Error{sqlite3_errstr(code), corrupt ? ErrorCode::kInvalid : ErrorCode::kOther};
  }
  database_ = database;
  file_ = file;
  return version == 0;
}

bool History::Open() {
  const std::shared_ptr<const Config> config = config_.Get();
  if (config->is_private) return false;
  const std::lock_guard lock(mutex_);
  const Result<fs::path> file = FileOf(*config);
  Result<bool> is_new = file ? *file != file_ : Result<bool>(file.error());
  if (is_new && *is_new) is_new = TryOpen(*file);
  if (!is_new && is_new.error().code == ErrorCode::kInvalid) {
    const std::string aside = file->string() + ".corrupt";
    LogWarning(fmt::format("{}: {}; it is now {}", file->native(), is_new.error().message, aside));
    rename(file->c_str(), aside.c_str());
    is_new = TryOpen(*file);
  }
  const Status ready = is_new ? Prune() : is_new.error();
  if (!ready) {
    LogWarning(fmt::format("no history of jobs is kept{}: {}", file ? " in " + file->string() : "",
                           ready.error().message));
  }
  return ready && *is_new;
}

// The user with most rows loses the oldest, so that nobody can push out the others'.
Status History::Prune() {
  const config::History limits = config_.Get()->settings.history;
  sqlite3* const database = database_.get();
  Status pruned = Statement(database, "DELETE FROM jobs WHERE end_time_ns < ?",
                            limits.max_age == 0 ? 0 : RealTime() - limits.max_age)
                      .Finish();
  for (int64_t excess = 1; pruned && limits.max_jobs != 0 && excess > 0;) {
    Statement(database, "SELECT count(*) - ? FROM jobs", limits.max_jobs).Next(excess);
    if (excess <= 0) break;
    pruned = Statement(database, R"(
      DELETE FROM jobs WHERE rowid IN (
        SELECT rowid FROM jobs
        WHERE uid = (SELECT uid FROM jobs GROUP BY uid ORDER BY count(*) DESC LIMIT 1)
        ORDER BY end_time_ns LIMIT ?))",
                       (excess + 1) / 2)
                 .Finish();
  }
  return pruned;
}

void History::Put(const model::JobRow& row) {
  const std::lock_guard lock(mutex_);
  if (!database_) return;
  Status put = Statement(database_.get(),
                         "DELETE FROM jobs WHERE uid = ? AND key = ? AND "
                         "(running OR (end_time_ns > ? AND start_time_ns <= ?))",
                         row.uid, row.key, row.start_time - kLongestPause, row.end_time)
                   .Finish();
  const auto insert = [&](const auto&... fields) {
    return Statement(database_.get(),
                     "INSERT INTO jobs VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)", fields...)
        .Finish();
  };
  if (put) put = std::apply(insert, FieldsOf(const_cast<model::JobRow&>(row)));
  const uint64_t most = config_.Get()->settings.history.max_jobs;
  if (put && ++puts_ >= std::min<int64_t>(kPutsBetweenPrunes, most == 0 ? INT32_MAX : most / 100)) {
    puts_ = 0;
    put = Prune();
  }
  if (!put) LogRefusal(row.uid, fmt::format("{}: {}", file_.native(), put.error().message));
}

std::string History::LiveVerdictOf(uint32_t uid, const std::string& key) {
  const std::lock_guard lock(mutex_);
  std::string verdict;
  if (database_) {
    Statement(database_.get(), "SELECT verdict FROM jobs WHERE uid = ? AND key = ? AND running",
              uid, key)
        .Next(verdict);
  }
  return verdict;
}

Result<model::JobPage> History::Page(uint32_t uid, const model::JobFilter& filter, int64_t page) {
  const std::lock_guard lock(mutex_);
  model::JobPage found;
  if (!database_) return found;
  Statement query(database_.get(), R"(
    SELECT rowid, * FROM jobs
    WHERE rowid < ?1 AND (?2 = 0 OR uid = ?2) AND failed >= ?3 AND (running OR end_time_ns >= ?4)
          AND ?5 IN ('', user, CAST(uid AS TEXT))
    ORDER BY rowid DESC LIMIT ?6)",
                  page > 0 ? page : INT64_MAX, uid, filter.failed, filter.since, filter.user,
                  kRowsPerPage);
  const auto next = [&](auto&... fields) { return query.Next(found.next, fields...); };
  for (model::JobRow row; std::apply(next, FieldsOf(row));) found.rows.push_back(row);
  if (std::ssize(found.rows) < kRowsPerPage) found.next = 0;
  const Status read = query.Finish();
  if (!read) return Within("the history of jobs cannot be read", read.error());
  return found;
}

}  // namespace uctrace::daemon
