// A thin layer over SQLite. Values only ever reach a statement as bound parameters.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "src/core/fork.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace keirin::detail {

class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  std::int64_t integer(int column) const;
  double real(int column) const;
  std::string text(int column) const;

 private:
  sqlite3_stmt* statement_;
};

/// A connection, for one thread at a time. Any failure is an Error of code `store`.
class Database {
 public:
  enum class Mode : std::uint8_t { read, write, create };
  using Parameter = std::variant<std::int64_t, double, std::string_view>;

  Database(std::string path, Mode mode);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  /// Whether it must be replaced: it came through a fork, or its file is no longer at its path.
  bool is_stale() const;

  /// Runs one statement, and gives each row of its result to `read`.
  void run(const std::string& sql, const std::vector<Parameter>& parameters = {},
           const std::function<void(const Row&)>& read = {});
  /// The first column of a statement's last row.
  std::int64_t integer(const std::string& sql);
  /// Commits what `work` does, or none of it.
  void transact(Mode mode, const std::function<void()>& work);

  /// From then on, every transaction fails for this reason, so the file stays as it is.
  [[noreturn]] void condemn(const std::string& reason);

 private:
  void require(int status);
  /// Waits a moment for another process's lock, unless it is time to give up.
  bool waits(int attempt);

  std::string path_;
  int fork_depth_ = fork_depth();
  std::shared_ptr<sqlite3> connection_;
  std::string condemnation_;
  bool is_patient_ = true;
  int attempt_at_last_change_ = 0;
  std::filesystem::file_time_type last_change_;
};

}  // namespace keirin::detail
