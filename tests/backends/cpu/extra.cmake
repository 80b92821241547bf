# QEMU has no Cortex-A55, but an A76 that gives the A55's identity gets its loops.
if(CMAKE_CROSSCOMPILING_EMULATOR AND "cortex-a76" IN_LIST emulated_processors)
  add_test(NAME cpu@cortex-a55 COMMAND cpu_test --gtest_brief=1
           --gtest_filter=ByteProducts.*:Float16.*:Products/*:-*attention:*depth_first)
  set_tests_properties(cpu@cortex-a55 PROPERTIES ENVIRONMENT QEMU_CPU=cortex-a76,midr=0x411fd050)
endif()
