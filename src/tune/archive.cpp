#include "src/tune/archive.hpp"

#include <unistd.h>

namespace keirin::detail {
namespace {

/// More than the distinct layers of any model, and about a megabyte.
constexpr std::size_t most_unstored = 1024;

}  // namespace

Archive::Archive(const std::string& path, const std::vector<std::string>& shipped, Log log)
    : log_(std::move(log)), has_own_store_(!path.empty()) {
  const auto add = [&](const std::string& file, bool read_only) {
    sources_.emplace_back(file, read_only);
    const bool exists = access(file.c_str(), F_OK) == 0;
    if (exists) has_file_ = true;
    return exists;
  };
  if (has_own_store_) add(path, false);
  for (const std::string& file : shipped) {
    if (add(file, true)) continue;
    log_.write(LogLevel::warning, [&] { return "store " + file + ": there is no such file"; });
  }
}

std::vector<Race> Archive::stored(const Race& key) {
  std::vector<Race> races;
  for (Source& source : sources_) {
    attempt(source, [&] {
      std::vector<Race> found = source.store.races_with_key_of(key);
      races.insert(races.end(), found.rbegin(), found.rend());
    });
  }
  if (!races.empty()) has_file_ = true;
  return races;
}

std::vector<Race> Archive::known(const Race& key) {
  std::vector<Race> races = stored(key);
  const std::lock_guard lock(unstored_mutex_);
  std::ranges::copy_if(unstored_, std::inserter(races, races.begin()), [&](const Race& race) {
    return race.problem == key.problem && race.threads == key.threads &&
           race.cold_cache == key.cold_cache;
  });
  return races;
}

void Archive::remember(const Race& race) {
  if (has_own_store_ && attempt(sources_[0], [&] { sources_[0].store.merge({&race, 1}); })) {
    has_file_ = true;
    ++generation_;
    return;
  }
  const std::lock_guard lock(unstored_mutex_);
  unstored_.push_front(race);
  if (unstored_.size() > most_unstored) unstored_.pop_back();
}

bool Archive::attempt(Source& source, const std::function<void()>& work) const {
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (!source.has_warned.exchange(true)) {
      log_.write(LogLevel::warning,
                 [&] { return error.what() + std::string("; planning goes on without it"); });
    }
    return false;
  }
}

}  // namespace keirin::detail
