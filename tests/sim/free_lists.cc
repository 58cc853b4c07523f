// The allocator of the simulators, which have one thread and make millions of small,
// short-lived objects. A list of free blocks for each size takes a sixth off the cost of a seed.
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace {
constexpr std::size_t kGrain = __STDCPP_DEFAULT_NEW_ALIGNMENT__;
constexpr std::size_t kLargest = 1024;  // Larger blocks, and any beyond the arena, are malloc's.
constexpr std::size_t kPageBytes = 16 << 10;
constexpr std::size_t kPages = 4096;

struct Block {
  Block* next;
};

alignas(kGrain) std::array<std::byte, kPages * kPageBytes> arena;
std::array<std::uint8_t, kPages> grains_of_page;  // A page has blocks of one size.
std::array<Block*, kLargest / kGrain + 1> free_blocks;
std::size_t used_pages = 0;

void Release(void* memory, std::size_t grains) {
  free_blocks[grains] = new (memory) Block{free_blocks[grains]};
}

bool AddPage(std::size_t grains) {
  if (used_pages == kPages) return false;
  const std::size_t size = grains * kGrain;
  for (std::size_t at = 0; at + size <= kPageBytes; at += size)
    Release(&arena[used_pages * kPageBytes + at], grains);
  grains_of_page[used_pages++] = static_cast<std::uint8_t>(grains);
  return true;
}
}  // namespace

void* operator new(std::size_t size) {
  const std::size_t grains = size == 0 ? 1 : (size + kGrain - 1) / kGrain;
  if (size <= kLargest && (free_blocks[grains] != nullptr || AddPage(grains))) {
    Block* const block = free_blocks[grains];
    free_blocks[grains] = block->next;
    return block;
  }
  void* const memory = std::malloc(size);
  if (memory == nullptr) std::abort();
  return memory;
}

void operator delete(void* memory) noexcept {
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(memory) - reinterpret_cast<std::uintptr_t>(arena.data());
  if (offset >= arena.size()) return std::free(memory);
  Release(memory, grains_of_page[offset / kPageBytes]);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }
