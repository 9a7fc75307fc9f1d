// The store's format, which docs/tuning.md describes. It uses SQLite's rollback journal, because
// a write-ahead log works neither on a network file system nor in a read-only folder.
#include <cmath>
#include <filesystem>
#include <keirin/tuning.hpp>
#include <map>

#include "src/core/fail.hpp"
#include "src/core/fork.hpp"
#include "src/tune/database.hpp"

namespace keirin {
namespace detail {
namespace {

using Mode = Database::Mode;
using RacesById = std::map<std::int64_t, Race>;

constexpr std::int64_t application_id = 0x4B45524E;  // "KERN"
constexpr std::int64_t format_version = 1;

void create_tables(Database& database) {
  database.run(
      "CREATE TABLE races (id INTEGER PRIMARY KEY, problem TEXT NOT NULL, device TEXT NOT NULL, "
      "threads INTEGER NOT NULL, cold_cache INTEGER NOT NULL, time INTEGER NOT NULL)");
  database.run("CREATE INDEX races_by_key ON races (problem, device, threads, cold_cache)");
  database.run(
      "CREATE TABLE measurements (race INTEGER NOT NULL, position INTEGER NOT NULL, "
      "tag TEXT NOT NULL, version TEXT NOT NULL, threads INTEGER NOT NULL, verdict TEXT NOT NULL, "
      "seconds REAL NOT NULL, spread REAL NOT NULL, workspace_bytes INTEGER NOT NULL, "
      "reason TEXT NOT NULL, PRIMARY KEY (race, position)) WITHOUT ROWID");
  database.run(fmt::format("PRAGMA application_id = {}", application_id));
  database.run(fmt::format("PRAGMA user_version = {}", format_version));
}

/// False for a file with nothing in it yet. Any other must be a store of this format.
bool has_tables(Database& database) {
  const std::int64_t version = database.integer("PRAGMA user_version");
  if (database.integer("PRAGMA application_id") != application_id) {
    if (version == 0 && database.integer("SELECT count(*) FROM sqlite_master") == 0) return false;
    database.condemn("the file is another program's database");
  }
  if (version != format_version) {
    database.condemn(fmt::format("the file has format {}, but this Keirin knows only format {}",
                                 version, format_version));
  }
  return true;
}

bool is_sound(const Measurement& measurement) {
  const auto is_amount = [](double value) { return std::isfinite(value) && value >= 0; };
  return measurement.threads >= 1 && is_amount(measurement.seconds) &&
         is_amount(measurement.spread);
}

/// All races, or those with the key of one.
RacesById select_races(Database& database, const Race* key) {
  std::string sql =
      "SELECT id, problem, device, r.threads, cold_cache, time, tag, version, m.threads, verdict, "
      "seconds, spread, workspace_bytes, reason FROM races r JOIN measurements m ON race = id ";
  std::vector<Database::Parameter> parameters;
  if (key != nullptr) {
    sql += "WHERE problem = ? AND device = ? AND r.threads = ? AND cold_cache = ? ";
    parameters = {key->problem, key->device, key->threads, std::int64_t{key->cold_cache}};
  }
  RacesById races;
  database.run(sql + "ORDER BY id, position", parameters, [&](const Row& row) {
    Race& race = races[row.integer(0)];
    if (race.measurements.empty()) {
      race = {row.text(1), row.text(2), static_cast<int>(row.integer(3)), row.integer(4) != 0,
              row.integer(5)};
    }
    const std::optional<Verdict> verdict = verdict_named(row.text(9));
    race.measurements.push_back({row.text(6), row.text(7), static_cast<int>(row.integer(8)),
                                 verdict.value_or(Verdict::skipped), row.real(10), row.real(11),
                                 static_cast<std::size_t>(row.integer(12)), row.text(13)});
    if (!verdict || !is_sound(race.measurements.back())) {
      database.condemn("the file is damaged (a measurement makes no sense)");
    }
  });
  return races;
}

void insert(Database& database, const Race& race) {
  database.run("INSERT INTO races VALUES (NULL, ?, ?, ?, ?, ?)",
               {race.problem, race.device, race.threads, std::int64_t{race.cold_cache}, race.time});
  const std::int64_t id = database.integer("SELECT last_insert_rowid()");
  std::int64_t position = 0;
  for (const Measurement& each : race.measurements) {
    database.run(
        "INSERT INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {id, position++, each.tag, each.version, each.threads, name_of(each.verdict), each.seconds,
         each.spread, static_cast<std::int64_t>(each.workspace_bytes), each.reason});
  }
}

void remove(Database& database, std::int64_t id) {
  database.run("DELETE FROM measurements WHERE race = ?", {id});
  database.run("DELETE FROM races WHERE id = ?", {id});
}

/// Whether `race` says all that `other` does.
bool supersedes(const Race& race, const Race& other) {
  return race.time >= other.time &&
         std::ranges::all_of(other.measurements, [&](const Measurement& measurement) {
           return std::ranges::count(race.measurements, measurement.tag, &Measurement::tag) != 0;
         });
}

bool merge_one(Database& database, const Race& race) {
  const RacesById known = select_races(database, &race);
  const auto is_old_news = [&](const auto& entry) {
    const Race& other = entry.second;
    return supersedes(other, race) &&
           (other.time > race.time || other.measurements == race.measurements);
  };
  if (std::ranges::any_of(known, is_old_news)) return false;
  for (const auto& [id, other] : known) {
    if (supersedes(race, other)) remove(database, id);
  }
  insert(database, race);
  return true;
}

}  // namespace

struct StoreData {
  std::filesystem::path path;
  bool read_only;
  /// A fork must wait for a transaction, or the child's SQLite would think that it held the locks.
  BriefMutex mutex = {};
  std::optional<Database> database = {};
  bool is_examined = false;

  ~StoreData() {
    const std::lock_guard lock(mutex);
    database.reset();
  }

  /// Calls `work` in a transaction, unless there is no store yet and `mode` is not to create one.
  void transact(Mode mode, const std::function<void(Database&)>& work) {
    const std::lock_guard lock(mutex);
    if (read_only && mode != Mode::read) {
      fail(ErrorCode::store, "store {}: it was opened only for reading", path.string());
    }
    if (database && database->is_stale()) database.reset();
    if (!database && !open(mode)) return;
    if (mode != Mode::read) database->transact(Mode::read, [&] { examine(); });
    database->transact(mode, [&] {
      if (mode == Mode::read) check_length();
      if (!has_tables(*database)) {
        if (mode != Mode::create) return;
        create_tables(*database);
      }
      work(*database);
    });
  }

  std::vector<Race> races(const Race* key) {
    std::vector<Race> races;
    transact(Mode::read, [&](Database& opened) {
      for (auto& [id, race] : select_races(opened, key)) races.push_back(std::move(race));
    });
    return races;
  }

 private:
  /// Even a reader opens the file for writing if it can, to undo what a killed writer began.
  bool open(Mode mode) {
    std::error_code ignored;  // Opening tells what is wrong.
    if (mode == Mode::create) {
      std::filesystem::create_directories(path.parent_path(), ignored);
    } else if (!std::filesystem::exists(path, ignored)) {
      return false;
    }
    database.emplace(path.string(), read_only ? Mode::read : std::max(mode, Mode::write));
    is_examined = false;
    return true;
  }

  /// SQLite itself notices neither a torn last page nor bytes beyond it.
  void check_length() {
    const std::int64_t pages = database->integer("PRAGMA page_count");  // Locks out writers.
    const std::uintmax_t expected = pages * database->integer("PRAGMA page_size");
    std::error_code error;
    const std::uintmax_t bytes = std::filesystem::file_size(path, error);
    if (error || bytes == expected) return;
    database->condemn(
        fmt::format("the file is damaged (it has {} bytes, not {})", bytes, expected));
  }

  /// Before the first write every page is read, so that no damaged file is written to.
  void examine() {
    check_length();
    if (is_examined) return;
    database->run("PRAGMA quick_check(1)", {}, [&](const Row& row) {
      if (row.text(0) != "ok") database->condemn("the file is damaged (a page makes no sense)");
    });
    is_examined = true;
  }
};

}  // namespace detail

using detail::Database;

std::string_view name_of(Verdict verdict) { return detail::listed_name(verdict); }

std::optional<Verdict> verdict_named(std::string_view name) {
  return detail::listed_value<Verdict>(name);
}

std::string Store::default_path() {
  const auto variable = [](const char* name) -> std::string {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : "";
  };
  if (std::string path = variable("KEIRIN_STORE"); !path.empty()) return path == "none" ? "" : path;
  std::string folder = variable("XDG_CACHE_HOME");
  if (folder.empty() && !variable("HOME").empty()) folder = variable("HOME") + "/.cache";
  return folder.empty() ? "" : folder + "/keirin/store.sqlite";
}

Store::Store(const std::string& path, bool read_only) {
  // An absolute path survives a change of folder, and SQLite never takes it for a URI.
  std::error_code error;
  std::filesystem::path absolute = std::filesystem::absolute(path, error);
  if (error) fail(ErrorCode::store, "store \"{}\": {}", path, error.message());
  data_.reset(new detail::StoreData{std::move(absolute), read_only});
}

std::vector<Race> Store::races() const { return data_->races(nullptr); }

std::vector<Race> Store::races_with_key_of(const Race& race) const { return data_->races(&race); }

std::size_t Store::merge(std::span<const Race> races) {
  for (const Race& race : races) {
    if (race.threads < 1 || race.measurements.empty() ||
        !std::ranges::all_of(race.measurements, detail::is_sound)) {
      fail(ErrorCode::store,
           "store {}: a race needs measurements, a thread or more, and finite times that are not "
           "negative, unlike that of {}",
           data_->path.string(), race.problem);
    }
  }
  std::size_t added = 0;
  data_->transact(Database::Mode::create, [&](Database& database) {
    for (const Race& race : races) added += detail::merge_one(database, race) ? 1 : 0;
  });
  return added;
}

std::size_t Store::prune(const std::function<bool(const Race&)>& is_unwanted) {
  std::size_t removed = 0;
  data_->transact(Database::Mode::write, [&](Database& database) {
    for (const auto& [id, race] : detail::select_races(database, nullptr)) {
      if (!is_unwanted(race)) continue;
      detail::remove(database, id);
      ++removed;
    }
  });
  return removed;
}

}  // namespace keirin
