// Protobuf messages, decoded by upb. No other file sees that library.
#pragma once

#include <cstdint>
#include <exception>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): the names are upb's.
struct upb_Arena;
struct upb_Message;
struct upb_MiniTable;
// NOLINTEND(readability-identifier-naming)

namespace keirin::detail::onnx {

/// The bytes are not a message of the expected kind.
class MalformedMessage : public std::exception {
 public:
  explicit MalformedMessage(const char* reason) : reason_(reason) {}
  const char* what() const noexcept override { return reason_; }

 private:
  const char* reason_;
};

/// A nested message counts as bytes, so decoding never recurses, and what is not read costs
/// nothing.
enum class Encoding : std::uint8_t { varint, float32, float64, bytes };

/// A field's number, with the type that `Message` gives its values in.
template <class Element>
struct Field {
  std::uint32_t number;
};
using Integer = Field<std::int64_t>;
using Bytes = Field<std::string_view>;

/// The fields to read of one kind of message. Others are skipped. Make each one static: its memory
/// is never freed, since another thread may be loading a model at exit.
class Schema {
 public:
  struct Entry {
    Entry(Integer field) : number(field.number), encoding(Encoding::varint) {}
    Entry(Field<float> field) : number(field.number), encoding(Encoding::float32) {}
    Entry(Field<double> field) : number(field.number), encoding(Encoding::float64) {}
    Entry(Bytes field) : number(field.number), encoding(Encoding::bytes) {}

    std::uint32_t number;
    Encoding encoding;
  };

  Schema(std::initializer_list<Entry> ascending_fields);

 private:
  friend class Message;
  upb_Arena* arena_;
  const upb_MiniTable* table_;
};

/// Its strings are not copied, and last as long as both it and the bytes do.
class Message {
 public:
  Message(const Schema& schema, std::string_view bytes);

  template <class Element>
  std::span<const Element> all(Field<Element> field) const {
    const auto [data, count] = elements(field.number);
    return {static_cast<const Element*>(data), count};
  }
  template <class Element>
  bool has(Field<Element> field) const {
    return !all(field).empty();
  }
  /// The last value, or zero or the empty string.
  template <class Element>
  Element operator[](Field<Element> field) const {
    return has(field) ? all(field).back() : Element{};
  }

 private:
  std::pair<const void*, std::size_t> elements(std::uint32_t number) const;

  std::shared_ptr<upb_Arena> arena_;
  const upb_MiniTable* table_;
  upb_Message* message_;
  std::map<std::uint32_t, std::vector<std::string_view>> strings_;
};

}  // namespace keirin::detail::onnx
