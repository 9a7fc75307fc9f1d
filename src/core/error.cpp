#include <keirin/error.hpp>

namespace keirin {

Error::Error(ErrorCode code, std::string message, std::vector<Refusal> refusals)
    : code_(code), message_(std::move(message)), refusals_(std::move(refusals)) {}

const char* Error::what() const noexcept { return message_.c_str(); }

// NOLINTNEXTLINE(bugprone-exception-copy-constructor-throws): at worst, it throws bad_alloc.
void Error::raise() const { throw *this; }

}  // namespace keirin
