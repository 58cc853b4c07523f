#include "core/runtime/directory.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

namespace holdfast {
namespace {
class DirectoryTest : public testing::Test {
 protected:
  static constexpr std::uint64_t kLarge = 100 << 20;

  void SetUp() override {
    ASSERT_TRUE(files_->Create("large").value()->Write(kLarge - 1, "z").ok());
  }
  void TearDown() override { std::filesystem::remove_all(path_); }

  std::string path_ = testing::TempDir() + "directory-" + std::to_string(getpid());
  std::unique_ptr<storage::FileSystem> files_ = OpenDirectory(path_, DirectoryUse::kOwn).value();
};

TEST_F(DirectoryTest, MorePiecesThanOneSystemCallTakesAreWrittenInOrder) {
  std::vector<std::string> numbers{""};
  std::string all;
  for (int number = 0; number < 3000; ++number) all += numbers.emplace_back(std::to_string(number));
  const std::vector<std::string_view> pieces(numbers.begin(), numbers.end());
  const auto file = files_->Create("pieces").value();
  ASSERT_TRUE(file->WritePieces(5, pieces).ok());
  EXPECT_EQ(file->Read(5, all.size() + 1).value(), all);
}

TEST_F(DirectoryTest, ALargeFileIsRemoved) {
  ASSERT_TRUE(files_->Remove("large").ok());
  EXPECT_TRUE(files_->List()->empty());
  EXPECT_FALSE(files_->Remove("large").ok());
}

TEST_F(DirectoryTest, ARemovedFileStaysWholeForItsReader) {
  const auto reader = files_->Open("large").value();
  ASSERT_TRUE(files_->Remove("large").ok());
  EXPECT_EQ(reader->Read(kLarge - 1, 1).value(), "z");
}

TEST_F(DirectoryTest, ARemovedFileStaysWholeUnderItsOtherName) {
  ASSERT_TRUE(files_->Link("large", "aside").ok());
  ASSERT_TRUE(files_->Remove("large").ok());
  EXPECT_EQ(files_->Open("aside").value()->Read(kLarge - 1, 1).value(), "z");
}
}  // namespace
}  // namespace holdfast
