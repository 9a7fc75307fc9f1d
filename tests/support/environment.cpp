// Keeps every test program, and whatever it starts, away from the user's store and plugins.
#include <cstdlib>

namespace {

[[gnu::constructor]] void isolate_from_the_user() {
  setenv("KEIRIN_STORE", "none", 1);
  unsetenv("KEIRIN_PLUGINS");
}

}  // namespace
