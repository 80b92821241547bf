#include "os/paths.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <ulna/error.hpp>

namespace ulna {
namespace {

namespace fs = std::filesystem;

class Links : public testing::Test {
 protected:
  void SetUp() override { fs::create_directories(folder_ / "real/inner"); }
  void TearDown() override { fs::remove_all(folder_); }

  const fs::path folder_ =
      fs::canonical(testing::TempDir()) / ("ulna_links_" + std::to_string(getpid()));
};

TEST_F(Links, LeadToWhatIsNotThereYet) {
  fs::create_symlink("real/absent", folder_ / "dangling");
  EXPECT_EQ(follow_links(folder_ / "new/../dangling"), folder_ / "real/absent");
}

TEST_F(Links, AreFollowedBeforeGoingUp) {
  fs::create_symlink(folder_ / "real/inner/", folder_ / "short");
  EXPECT_EQ(follow_links(folder_ / "short/../file"), folder_ / "real/file");
}

TEST_F(Links, InALoopAreRefused) {
  fs::create_symlink("loop", folder_ / "loop");
  EXPECT_THROW(follow_links(folder_ / "loop"), Error);
}

TEST_F(Links, EndAtADescriptor) {
  fs::create_symlink(name_of_descriptor(STDOUT_FILENO), folder_ / "out");
  EXPECT_EQ(descriptor_named(follow_links(folder_ / "out")), STDOUT_FILENO);
}

TEST_F(Links, LeaveARelativePathRelative) {
  EXPECT_EQ(follow_links("./absent/../../../absent"), "../../absent");
}

}  // namespace
}  // namespace ulna
