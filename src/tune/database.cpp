#include "src/tune/database.hpp"

#include <sqlite3.h>

#include <filesystem>
#include <utility>

#include "src/core/fail.hpp"

namespace keirin::detail {
namespace {

constexpr int poll_milliseconds = 5;
/// While the file keeps changing, a queue of writers is moving, and is worth waiting in for long.
/// A transaction takes tens of milliseconds, so if it does not, whoever has the lock is stuck.
constexpr int patience_in_a_queue_milliseconds = 60'000;
constexpr int patience_milliseconds = 2000;

int bind(sqlite3_stmt* statement, int number, const Database::Parameter& parameter) {
  if (const auto* text = std::get_if<std::string_view>(&parameter)) {
    return sqlite3_bind_text64(statement, number, text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  const auto* real = std::get_if<double>(&parameter);
  return real != nullptr ? sqlite3_bind_double(statement, number, *real)
                         : sqlite3_bind_int64(statement, number, std::get<std::int64_t>(parameter));
}

}  // namespace

std::int64_t Row::integer(int column) const { return sqlite3_column_int64(statement_, column); }

double Row::real(int column) const { return sqlite3_column_double(statement_, column); }

std::string Row::text(int column) const {
  const unsigned char* const text = sqlite3_column_text(statement_, column);
  return {text, text + sqlite3_column_bytes(statement_, column)};
}

Database::Database(std::string path, Mode mode) : path_(std::move(path)) {
  const int flags = mode == Mode::read    ? SQLITE_OPEN_READONLY
                    : mode == Mode::write ? SQLITE_OPEN_READWRITE
                                          : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(path_.c_str(), &connection, flags, nullptr);
  // SQLite forbids a child even to close its parent's connection, so that is abandoned.
  connection_.reset(connection, [depth = fork_depth_](sqlite3* opened) {
    if (depth == fork_depth()) sqlite3_close(opened);
  });
  require(status);
  const auto waits = [](void* self, int attempt) -> int {
    return static_cast<Database*>(self)->waits(attempt);
  };
  sqlite3_busy_handler(connection, waits, this);
}

bool Database::is_stale() const {
  if (fork_depth_ != fork_depth()) return true;
  int has_moved = 0;
  sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
  // SQLite watches the file behind any links, which may lead elsewhere by now.
  std::error_code none;
  return has_moved != 0 ||
         !std::filesystem::equivalent(path_, sqlite3_db_filename(connection_.get(), "main"), none);
}

void Database::run(const std::string& sql, const std::vector<Parameter>& parameters,
                   const std::function<void(const Row&)>& read) {
  sqlite3_stmt* statement = nullptr;
  require(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  int number = 0;
  for (const Parameter& parameter : parameters) require(bind(statement, ++number, parameter));
  int status = SQLITE_OK;
  while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
    if (read) read(Row(statement));
  }
  require(status);
}

std::int64_t Database::integer(const std::string& sql) {
  std::int64_t value = 0;
  run(sql, {}, [&](const Row& row) { value = row.integer(0); });
  return value;
}

void Database::transact(Mode mode, const std::function<void()>& work) {
  if (!condemnation_.empty()) condemn(condemnation_);
  run(mode == Mode::read ? "BEGIN" : "BEGIN IMMEDIATE");
  try {
    work();
    run("COMMIT");
  } catch (...) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
  if (mode != Mode::read) is_patient_ = true;
}

void Database::condemn(const std::string& reason) {
  condemnation_ = reason;
  fail(ErrorCode::store, "store {}: {}", path_, reason);
}

void Database::require(int status) {
  if (status == SQLITE_OK || status == SQLITE_DONE) return;
  const char* const message = sqlite3_errmsg(connection_.get());
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB) {
    condemn(fmt::format("the file is damaged ({})", message));
  }
  // Nothing waits for the lock again until a write has got through.
  if (status == SQLITE_BUSY) is_patient_ = false;
  fail(ErrorCode::store, "store {}: {}", path_, message);
}

bool Database::waits(int attempt) {
  std::error_code ignored;
  const std::filesystem::file_time_type change = std::filesystem::last_write_time(path_, ignored);
  if (std::exchange(last_change_, change) != change || attempt == 0) {
    attempt_at_last_change_ = attempt;
  }
  if (!is_patient_ || attempt * poll_milliseconds >= patience_in_a_queue_milliseconds ||
      (attempt - attempt_at_last_change_) * poll_milliseconds >= patience_milliseconds) {
    return false;
  }
  sqlite3_sleep(poll_milliseconds);
  return true;
}

}  // namespace keirin::detail
