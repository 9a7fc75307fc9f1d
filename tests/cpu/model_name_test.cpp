#include "engines/cpu/model_name.hpp"

#include <gmock/gmock.h>

#include <sstream>

namespace keirin::engines {
namespace {

std::string name_in(const std::string& cpuinfo) { return model_name(std::istringstream(cpuinfo)); }

std::string arm_core(const std::string& implementer, const std::string& part) {
  return "processor\t: 0\nFeatures\t: fp asimd\nCPU implementer\t: " + implementer +
         "\nCPU architecture: 8\nCPU variant\t: 0x3\nCPU part\t: " + part +
         "\nCPU revision\t: 1\n\n";
}

TEST(ModelName, OfAnX86IsAsItCallsItself) {
  EXPECT_EQ(name_in("processor\t: 0\nvendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 44\n"
                    "model name\t: Intel(R) Xeon(R) CPU           X5670  @ 2.93GHz\n"),
            "Intel(R) Xeon(R) CPU           X5670  @ 2.93GHz");
}

TEST(ModelName, OfAnArmListsItsKindsOfCoreWhateverTheirNumberAndOrder) {
  const std::string neoverse = arm_core("0x41", "0xd0c");
  const std::string small = arm_core("0x41", "0xd05");
  EXPECT_EQ(name_in(neoverse + neoverse), "Arm 0x41:0xd0c");
  EXPECT_EQ(name_in(neoverse + small + small), "Arm 0x41:0xd05+0x41:0xd0c");
  EXPECT_EQ(name_in("model name\t: ARMv8 Processor rev 0 (v8l)\n" + arm_core("0x4e", "0x004")),
            "Arm 0x4e:0x004");
}

TEST(ModelName, OfOthersIsWhatTheyTell) {
  EXPECT_EQ(name_in("processor\t: 0\ncpu\t\t: POWER9\n"), "POWER9");
  EXPECT_EQ(name_in("isa\t\t: rv64imafdc\nuarch\t\t: sifive,u74-mc\n"), "sifive,u74-mc");
  EXPECT_EQ(name_in(""), "unknown CPU");
}

}  // namespace
}  // namespace keirin::engines
