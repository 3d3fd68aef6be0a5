#include "compiler/Dialect/MosaicGPU/IR/TensorLayout.h"

#include "llvm/ADT/STLExtras.h"

namespace tilewire::mosaic {
namespace {

// In the shapes of 16 lanes, four threads take turns along a lane, each with `run` registers.
struct AccessShape {
  llvm::StringLiteral name;
  int64_t lanes, run;
};

constexpr auto kAccessShapes =
    std::to_array<AccessShape>({{"32x32b", 32, 1}, {"16x128b", 16, 1}, {"16x256b", 16, 2}});

// Each thread must find its elements a fixed distance from those of thread 0.
std::optional<TensorAccess> planAccess(const TensorLayout &layout, const AccessShape &shape,
                                       bool joinsCells) {
  const int64_t word = joinsCells ? 2 : 1;
  const int64_t turn = shape.run * word;
  TensorAccess access{shape.name, shape.lanes, turn,
                      joinsCells, {0},         ThreadLayout::of(layout.fragments)};
  if (shape.lanes == kLanes)
    return access;
  access.columns = 4 * turn;
  if (layout.columns() % access.columns != 0)
    return std::nullopt;
  const auto along = [&](int64_t column) { return evaluate(layout.fragments.registers, column); };
  for (int64_t column = 0; column < layout.columns(); ++column)
    if (const int64_t odd = column & turn, far = column & 2 * turn;
        along(column) != along(column - odd - far) + along(odd) + along(far))
      return std::nullopt;
  access.registers.clear();
  for (const int64_t lane : {0, 8})
    for (int64_t column = 0; column < turn; column += word)
      access.registers.push_back(lane * kNextLane + column);
  const auto lanes = access.threads.strides;
  access.threads = {
      {along(turn), along(2 * turn), lanes[0], lanes[1], lanes[2], lanes[5], lanes[6]}};
  return access.threads.fits(layout.shape[0] * layout.shape[1]) ? std::optional(access)
                                                                : std::nullopt;
}

} // namespace

llvm::Expected<TensorLayout> TensorLayout::of(llvm::Expected<Fragments> fragments,
                                              llvm::ArrayRef<int64_t> shape, int64_t bits) {
  if (!fragments)
    return fragments.takeError();
  llvm::Expected<IndexMap> order = fragments->inTensorMemory(bits);
  if (!order)
    return order.takeError();
  return TensorLayout{*fragments, *order, {shape[0], shape[1]}, bits};
}

int64_t TensorLayout::addressOf(int64_t row, int64_t column) const {
  const int64_t cell = placeOf(row, column) * bits / kCellBits;
  return cell % kThreads * kNextLane + cell / kThreads;
}

std::vector<int64_t> TensorLayout::positionsAt(int64_t address, bool joinsCells) const {
  std::vector<int64_t> positions;
  for (int64_t cell = 0; cell < (joinsCells ? 2 : 1); ++cell)
    for (int64_t slot = 0; slot < fragments.vector.size(); ++slot)
      positions.push_back(evaluate(fragments.thread, address / kNextLane) +
                          evaluate(fragments.registers, address % kNextLane + cell) +
                          evaluate(fragments.vector, slot));
  return positions;
}

std::vector<TensorAccess> TensorLayout::accesses() const {
  const bool joinsCells = bits == 16 && fragments.vector.size() == 1 && columns() % 2 == 0;
  std::vector<TensorAccess> all;
  for (const AccessShape &each : kAccessShapes) {
    // `stmatrix` needs a thread to hold pairs of neighbours.
    const bool givesPairs =
        each.lanes != kLanes && each.run * fragments.vector.size() * (joinsCells ? 2 : 1) == 2;
    if (std::optional<TensorAccess> access = planAccess(*this, each, joinsCells))
      all.insert(givesPairs ? all.begin() : all.end(), std::move(*access));
  }
  return all;
}

std::string TensorLayout::describe() const {
  std::string text = ThreadLayout::of(fragments).describe(shape);
  text.pop_back();
  for (const auto &[name, map] : {std::pair("; columns", fragments.registers.simplified()),
                                  {"; cell", fragments.vector.simplified()}}) {
    if (map.size() != 1)
      text += name;
    for (const Digit &digit : llvm::reverse(map.digits))
      text += " " + std::to_string(digit.size) + "x(" + std::to_string(digit.stride / shape[1]) +
              "," + std::to_string(digit.stride % shape[1]) + ")";
  }
  return text + ">";
}

namespace tensor_layouts {

TiledLayout rows(int64_t packing) {
  return {{{kThreads, packing}, {kLanes, packing}}, {-4}, {-2}, -1};
}

TiledLayout halves(int64_t columns, int64_t packing, bool isPaired) {
  if (isPaired)
    return {{{64, columns}, {32, columns / 2}, {packing}}, {-4, -5}, {-3}, -1};
  return {{{64, columns}, {16, columns / 2}, {packing}}, {-5}, {-4, -3}, -1};
}

TiledLayout repeatedRows(int64_t packing, bool isPaired) {
  if (isPaired)
    return {{{64, packing}, {32, packing}}, {2, -4}, {-2}, -1};
  return {{{64, packing}, {16, packing}}, {-4}, {2, -2}, -1};
}

TiledLayout scales(int64_t rows) { return {{{rows, 4}, {kLanes, 4}}, {kWarps}, {-2}, -1}; }

TiledLayout halvedScales() {
  return {{{2 * kThreads, 4}, {kThreads, 4}, {kLanes, 4}}, {-6, 2}, {-2}, -1};
}

TiledLayout sparsity() { return {{{128, 16}, {32, 1}, {16, 1}, {8, 1}}, {-8}, {-2, -4, -6}, -7}; }

} // namespace tensor_layouts

} // namespace tilewire::mosaic
