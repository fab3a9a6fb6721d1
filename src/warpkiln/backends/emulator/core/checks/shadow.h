// What is remembered of the accesses to each piece of shared and global memory.
//
// A page of memory has a cell for each granule, which is as large as all accesses to the page so far allow. A cell holds
// the last plain write, and a list of the accesses since: reads, strong writes, and writes that repeated its value.
//
// Most pages never need cells. While a page sees only Runs that plainly cannot race, it keeps just a short list of those.
#pragma once
#include "order.h"

namespace emulator {

struct Cell {
  // What its list may have, and whether anything has written it.
  static constexpr u32 WEAK_READS = 1, STRONG_WRITES = 2, NARROW_SCOPES = 4, REPEATS = 8, OUTSIDERS = 16, WRITTEN = 32;
  Stamp write, latest;
  u32 earlier;  // The list's next node.
  u32 summary : 6, grown : 26;
};

// A plain access in which lanes next to each other reach bytes next to each other, or all read the same bytes.
struct Run {
  Stamp stamp;
  i16 start, end;  // Within the page.
  i16 origin;      // Where lane 0 would be.
  i16 stride;

  bool writes() const { return stamp.kind & Stamp::WRITE; }

  // Whether each byte that both reach is reached by one same thread.
  bool lines_up_with(const Run& other) const {
    return stride && stride == other.stride && origin == other.origin && stamp.warp == other.stamp.warp && stamp.agent == other.stamp.agent;
  }
};

struct TooMuchShadow {};

class Shadow {
  static constexpr int PAGE_BITS = 10, WIDEST_BITS = 4, RECENT = 512, MAX_RUNS = 32;
  static constexpr u64 PAGE = 1 << PAGE_BITS;

  struct Node {
    Stamp stamp;
    u32 next;
  };
  struct Page {
    int granule_bits = WIDEST_BITS;
    std::vector<Cell> cells;  // It has these or the rest.
    std::vector<Run> runs;
    std::array<u64, PAGE / 64> written = {};  // Of shared memory, a bit for each byte.
  };

  u64 limit;
  std::unordered_map<u64, Page> pages;
  std::array<std::pair<u64, Page*>, RECENT> recent = {}, recent_runs = {};
  std::vector<Node> nodes = {{}};
  u32 free_nodes = 0;
  u64 bytes = 0;

 public:
  static constexpr u64 ALIGNMENT = PAGE;

  explicit Shadow(u64 max_bytes) : limit(max_bytes) {}

  // Calls `visit(cell, first byte, size)` for each cell of some bytes.
  template <class Visit> [[gnu::always_inline]] void each_cell(const u8* data, u64 size, Visit visit) {
    for (u64 at = u64(data), end = at + size; at < end;) {
      Page& page = page_at(at >> PAGE_BITS, at | end);
      const u64 granule = u64(1) << page.granule_bits, stop = std::min(end, (at | (PAGE - 1)) + 1);
      for (Cell* cell = &page.cells[at % PAGE >> page.granule_bits]; at < stop; at += granule) visit(*cell++, reinterpret_cast<const u8*>(at), granule);
    }
  }

  // Remembers a run that lies within one page, and gives true, if that takes no closer look. What the block did before
  // its last barrier is in order, and where the memory `is_private` to it, is forgotten.
  [[gnu::always_inline]] bool add_run(const Stamp& stamp, const u8* data, int bytes, int stride, const Block& block, bool is_shared, bool is_private) {
    auto& [known, page] = recent_runs[(u64(data) >> PAGE_BITS) % RECENT];
    if (known != u64(data) >> PAGE_BITS) [[unlikely]] known = u64(data) >> PAGE_BITS, page = &page_numbered(known);
    if (!page->cells.empty()) return false;
    const i16 start = u64(data) % PAGE;
    const Run run = {stamp, start, i16(start + bytes), i16(start - first_of(stamp.lanes) * stride), i16(stride)};
    for (int at = start; is_shared && !run.writes() && at < run.end; at = (at | 63) + 1)
      if (~page->written[at / 64] & bits_between(at, run.end)) return false;

    auto& runs = page->runs;
    if (is_private && !runs.empty() && runs.back().stamp.time < block.barrier) runs.clear();
    for (size_t i = runs.size(); i--;) {
      const Run& old = runs[i];
      if (old.start >= run.end || old.end <= run.start) continue;
      const bool is_ordered = run.lines_up_with(old) || (old.stamp.agent == block.agent && old.stamp.time < block.barrier);
      if (!is_ordered && (run.writes() || old.writes())) return false;
    }
    std::erase_if(runs, [&](const Run& old) { return old.start >= run.start && old.end <= run.end && (run.writes() || (!old.writes() && run.lines_up_with(old))); });
    if (runs.size() == MAX_RUNS) return false;
    if (runs.size() == runs.capacity()) account(8 * sizeof run), runs.reserve(runs.size() + 8);
    runs.push_back(run);
    for (int at = start; is_shared && run.writes() && at < run.end; at = (at | 63) + 1) page->written[at / 64] |= bits_between(at, run.end);
    return true;
  }

  // Calls `visit` with each stamp of a cell's list.
  template <class Visit> void each_stamp(const Cell& cell, Visit visit) const {
    if (cell.latest.agent) visit(cell.latest);
    for (u32 node = cell.earlier; node; node = nodes[node].next) visit(nodes[node].stamp);
  }

  void clear_list(Cell& cell) {
    if (cell.earlier) free_from(std::exchange(cell.earlier, 0));
    cell.latest.agent = cell.grown = 0;
    cell.summary &= Cell::WRITTEN;
  }

  void push(Cell& cell, const Stamp& stamp) {
    if (cell.latest.agent) {
      cell.earlier = new_node(cell.latest, cell.earlier);
      if (++cell.grown >= 64 && std::has_single_bit(u32(cell.grown))) thin_out(cell);
    }
    cell.latest = stamp;
  }

  // For a block's shared memory, when the next block gets it.
  void forget(const u8* data, u64 size) {
    for (u64 number = u64(data) >> PAGE_BITS; number << PAGE_BITS < u64(data) + size; number++) {
      const auto found = pages.find(number);
      if (found == pages.end()) continue;
      Page& page = found->second;
      for (Cell& cell : page.cells)
        if (cell.earlier) free_from(cell.earlier);
      std::ranges::fill(page.cells, Cell());  // A page that needed cells will need them for the next block too.
      page.runs.clear(), page.written = {};
    }
  }

  void account(i64 more) {
    if ((bytes += more) > limit) throw TooMuchShadow();
  }

 private:
  [[gnu::always_inline]] Page& page_at(u64 number, u64 edges) {
    auto& [known, page] = recent[number % RECENT];
    if (known != number || edges & low_bits(page->granule_bits)) [[unlikely]]
      known = number, page = &prepared(number, std::min(std::countr_zero(edges), WIDEST_BITS));
    return *page;
  }

  // Those of the word that has bit `from`.
  static u64 bits_between(int from, int to) { return low_bits(std::min(64 - from % 64, to - from)) << from % 64; }

  [[gnu::noinline]] Page& page_numbered(u64 number) {
    const auto [place, is_new] = pages.try_emplace(number);
    if (is_new) account(sizeof(Page));
    return place->second;
  }

  [[gnu::noinline]] Page& prepared(u64 number, int granule_bits) {
    Page& page = page_numbered(number);
    if (!page.cells.empty() && page.granule_bits <= granule_bits) return page;
    for (const Run& it : page.runs) granule_bits = std::min(granule_bits, std::countr_zero(u32(it.start | it.end | it.stride)));
    for (const u64 word : page.written)
      while ((word ^ word >> 1) & ~(~u64(0) / low_bits(1 << granule_bits) << ((1 << granule_bits) - 1))) granule_bits--;
    account(((PAGE >> granule_bits) - page.cells.size()) * sizeof(Cell));
    std::vector<Cell> cells(PAGE >> granule_bits);
    for (size_t i = 0; i < cells.size() && !page.cells.empty(); i++) {
      cells[i] = page.cells[i >> (page.granule_bits - granule_bits)];
      if (i & low_bits(page.granule_bits - granule_bits)) cells[i].earlier = copy_of(cells[i].earlier);
    }
    for (size_t i = 0; i < cells.size() && page.cells.empty(); i++)
      if (const size_t at = i << granule_bits; page.written[at / 64] >> at % 64 & 1) cells[i].summary = Cell::WRITTEN;
    for (const Run& it : page.runs) replay(it, cells.data(), granule_bits);
    return page = {granule_bits, std::move(cells)};
  }

  void replay(const Run& run, Cell* cells, int granule_bits) {
    for (int at = run.start; at < run.end; at += 1 << granule_bits) {
      Cell& cell = cells[at >> granule_bits];
      Stamp stamp = run.stamp;
      if (run.stride) stamp.lanes = bit((at - run.origin) / run.stride);
      if (run.writes()) clear_list(cell), cell.write = stamp, cell.summary = Cell::WRITTEN;
      else push(cell, stamp), cell.summary |= Cell::WEAK_READS;
    }
  }

  u32 new_node(const Stamp& stamp, u32 next) {
    u32 node = free_nodes;
    if (node) free_nodes = nodes[node].next;
    else account(2 * sizeof(Node)), node = nodes.size(), nodes.emplace_back();
    nodes[node] = {stamp, next};
    return node;
  }

  void free_from(u32 first) {
    u32 last = first;
    while (nodes[last].next) last = nodes[last].next;
    nodes[last].next = std::exchange(free_nodes, first);
  }

  u32 list_of(const std::vector<Stamp>& stamps) {
    u32 first = 0;
    for (auto it = stamps.rbegin(); it != stamps.rend(); it++) first = new_node(*it, first);
    return first;
  }

  u32 copy_of(u32 node) {
    std::vector<Stamp> stamps;
    for (; node; node = nodes[node].next) stamps.push_back(nodes[node].stamp);
    return list_of(stamps);
  }

  // Keeps each thread's latest access of each kind. Whatever is ordered after that is ordered after its earlier ones.
  [[gnu::noinline]] void thin_out(Cell& cell) {
    std::unordered_map<u64, Lanes> covered;
    std::vector<Stamp> kept;
    for (u32 node = cell.earlier; node; node = nodes[node].next) {
      Stamp it = nodes[node].stamp;
      Lanes& later = covered[u64(it.agent) << 32 | it.warp << 6 | it.kind];
      it.lanes &= ~std::exchange(later, later | it.lanes);
      if (it.lanes) kept.push_back(it);
    }
    free_from(cell.earlier);
    cell.earlier = list_of(kept);
    if (2 * kept.size() < cell.grown) cell.grown = kept.size();
  }
};

}  // namespace emulator
