#include "frontends/onnx/file/protobuf.hpp"

#include <upb/message/accessors.h>
#include <upb/mini_descriptor/decode.h>
#include <upb/mini_descriptor/internal/encode.h>
#include <upb/mini_descriptor/internal/modifiers.h>
#include <upb/wire/decode.h>

#include <array>
#include <limits>
#include <map>
#include <new>
#include <string>
#include <vector>

namespace keirin::detail::onnx {
namespace {

template <class T>
T* allocated(T* pointer) {
  if (pointer == nullptr) throw std::bad_alloc();
  return pointer;
}

}  // namespace

Schema::Schema(std::initializer_list<Entry> ascending_fields) : arena_(allocated(upb_Arena_New())) {
  constexpr std::array types = {kUpb_FieldType_Int64, kUpb_FieldType_Float, kUpb_FieldType_Double,
                                kUpb_FieldType_Bytes};
  std::string descriptor((ascending_fields.size() + 1) * kUpb_MtDataEncoder_MinSize, 0);
  upb_MtDataEncoder encoder = {descriptor.data() + descriptor.size(), {}};
  char* end = upb_MtDataEncoder_StartMessage(&encoder, descriptor.data(), 0);
  for (const Entry& field : ascending_fields) {
    end = upb_MtDataEncoder_PutField(&encoder, end, types[static_cast<int>(field.encoding)],
                                     field.number, kUpb_FieldModifier_IsRepeated);
  }
  const std::size_t length = end - descriptor.data();
  table_ = allocated(upb_MiniTable_Build(descriptor.data(), length, arena_, nullptr));
}

Message::Message(const Schema& schema, std::string_view bytes)
    : arena_(allocated(upb_Arena_New()), upb_Arena_Free),
      table_(schema.table_),
      message_(allocated(upb_Message_New(table_, arena_.get()))) {
  if (bytes.size() > std::numeric_limits<std::int32_t>::max()) {
    throw MalformedMessage("a protobuf holds less than 2 GiB");
  }
  const upb_DecodeStatus status = upb_Decode(bytes.data(), bytes.size(), message_, table_, nullptr,
                                             kUpb_DecodeOption_AliasString, arena_.get());
  if (status == kUpb_DecodeStatus_OutOfMemory) throw std::bad_alloc();
  if (status != kUpb_DecodeStatus_Ok)
    throw MalformedMessage("its protobuf is corrupt or cut short");
  for (int index = 0; index < upb_MiniTable_FieldCount(table_); ++index) {
    const upb_MiniTableField* field = upb_MiniTable_GetFieldByIndex(table_, index);
    const upb_Array* array = upb_Message_GetArray(message_, field);
    if (array == nullptr || upb_MiniTableField_CType(field) != kUpb_CType_Bytes) continue;
    std::vector<std::string_view>& strings = strings_[upb_MiniTableField_Number(field)];
    for (std::size_t position = 0; position < upb_Array_Size(array); ++position) {
      const upb_StringView string = upb_Array_Get(array, position).str_val;
      strings.emplace_back(string.data, string.size);
    }
  }
}

std::pair<const void*, std::size_t> Message::elements(std::uint32_t number) const {
  if (const auto found = strings_.find(number); found != strings_.end()) {
    return {found->second.data(), found->second.size()};
  }
  const upb_Array* array =
      upb_Message_GetArray(message_, upb_MiniTable_FindFieldByNumber(table_, number));
  if (array == nullptr) return {};
  return {upb_Array_DataPtr(array), upb_Array_Size(array)};
}

}  // namespace keirin::detail::onnx
