// The matrix product, as a register-blocked micro-kernel over packed panels.
//
// B is packed once, into panels as wide as one step of the lanes. A is packed a strip of a few
// rows at a time, which stays in the first-level cache while every panel passes by. Packing is
// where the operands' producers run: loads, masks, conversions, or a whole softmax.

#include "compiler/Conversion/TritonToVIR/Lowering.h"
#include "compiler/Conversion/TritonToVIR/Streaming.h"
#include "compiler/Dialect/VIR/IR/VIR.h"

using namespace mlir;

namespace tilewire {

// The index along `dim` from which every element is zero. Null if none is known.
static Value zeroFrom(const Tensors &tensors, Value value, int dim) {
  auto isZero = [](Value v) {
    return !v || matchPattern(v, m_Zero()) || matchPattern(v, m_PosZeroFloat());
  };
  while (Operation *op = value.getDefiningOp()) {
    Value mask;
    if (auto load = dyn_cast<tt::LoadOp>(op); load && isZero(load.getOther()))
      mask = load.getMask();
    else if (isa<arith::SelectOp>(op) && isZero(op->getOperand(2)))
      mask = op->getOperand(0);
    for (const Term &term : tensors.forms.partsOf(mask).terms)
      if (term.dim == dim && !term.bound->isLower)
        return term.bound->limit;
    if (!isRearrangement(op) && !isa<CastOpInterface, arith::ShLIOp>(op))
      break;
    dim = operandDim(op, op->getOperand(0), dim);
    value = op->getOperand(0);
  }
  return {};
}

namespace {

class Product {
public:
  Product(Tensors &tensors, tt::DotOp dot)
      : tensors(tensors), dot(dot), b(dot), nest(tensors, b), rebinding(tensors),
        type(dot.getType().getElementType()), column(rankOf(dot) - 1), row(column - 1),
        depth(shapeOf(dot.getA())[column]),
        perWord(storageBytes(type) / storageBytes(getElementTypeOrSelf(dot.getA()))),
        word(perWord == 1 ? type : b.getI32Type()) {}

  void lower() {
    // Six rows of accumulators and one of B, each a group of registers, fill the register file.
    int64_t perRegister = tensors.unit.bits / type.getIntOrFloatBitWidth();
    int64_t group = tensors.unit.registers / 8;
    int64_t rows = shapeOf(dot)[row];
    int64_t columns = shapeOf(dot)[column];
    // A single strip reads each element of B once, so it may as well compute them itself.
    packsB = rows > kMostStripRows || group < 4 || !columnsShareOperand();
    width = std::min<int64_t>(group * perRegister / (packsB ? 1 : 2),
                              llvm::bit_ceil<uint64_t>(columns));
    int64_t stripRows = width < group * perRegister ? kMostStripRows : 6;

    tensors.current = nullptr; // Prefetching belongs in the micro-kernel, not in the packing.
    result = destinationOf(tensors, b, dot, column, dot.getC(), {dot.getA(), dot.getB()});
    if (!tensors.unit.isScalable())
      findSources();
    rebinding.transposeFor(b, dot->getOperands(), column);
    Terms terms = tensors.demand.boundsOf(dot, dot);
    llvm::erase_if(terms, [](const Term &term) { return term.bound->isLower; });
    box = boxOf(b, shapeOf(dot), terms);
    findWords();
    panels = vir::AllocOp::create(b, depth / perWord * columns * storageBytes(word));
    // The extra line keeps the rows of a strip out of each other's cache sets.
    Type elementOfA = getElementTypeOrSelf(dot.getA());
    strip = View::allocate(b, {stripRows, depth + kCacheLine / storageBytes(elementOfA)},
                           elementOfA, 1);

    // Two strips of four rows keep the multipliers busier than one of six and one of two.
    int64_t left = rows % stripRows;
    bool rebalance = stripRows == 6 && left == 2 && rows > stripRows;
    Value split = b.i64(rows - (rebalance ? 8 : left));
    nest.outerLoops(box, dimBit(row) | dimBit(column), [&](const Index &batch) {
      if (packsB)
        packPanels(batch);
      if (rows >= stripRows && !isConstant(split, 0))
        multiplyStrips(batch, {b.i64(0), b.min(split, box[row].end), {}}, stripRows);
      if (left != 0)
        multiplyStrips(batch, {split, box[row].end, {}}, rebalance ? 4 : left);
    });
    tensors.bindings[dot] = {result};
  }

private:
  static constexpr int64_t kCacheLine = 64;
  static constexpr int64_t kMostStripRows = 8;

  // A matrix that an operand loads. What comes next is its next strip, or else its next block.
  struct Source {
    Stream stream;
    int rowDim;
    int64_t rows;
    bool byStrip;
  };

  // The sum stops where both operands have turned to padding. One alone is not enough, since zero
  // times infinity is not zero.
  void findWords() {
    Value a = zeroFrom(tensors, dot.getA(), column);
    Value bEnd = zeroFrom(tensors, dot.getB(), row);
    words = a && bEnd ? b.max(a, bEnd) : b.i64(depth);
    if (perWord != 1)
      words = b.createOrFold<arith::DivUIOp>(b.add(words, perWord - 1), b.i64(perWord));
  }

  void findSources() {
    for (Value operand : {Value(dot.getA()), Value(dot.getB())}) {
      for (const Leaf &leaf : tensors.leavesOf(operand, row)) {
        const std::optional<Stream> &stream = tensors.bindingOf(leaf.value)->stream;
        if (!stream || rankOf(leaf.value) > 2 || stream->block.consecutiveDim() == kNoDim)
          continue;
        if (rankOf(leaf.value) == 1) {
          sources.push_back({*stream, 0, 1, false});
          continue;
        }
        int rowDim = 1 - stream->block.consecutiveDim();
        bool byStrip = operand == dot.getA() && leaf.laneDim == rowDim;
        if (byStrip || prefetchLevel(tensors.unit, stream->bytes))
          sources.push_back({*stream, rowDim, shapeOf(leaf.value)[rowDim], byStrip});
      }
    }
  }

  // Each run of the micro-kernel prefetches its share of what is packed next. The panels pass
  // through the first-level cache, so nothing would last there.
  void prefetchShare(Value firstRow, int64_t rows) {
    for (const Source &source : sources) {
      auto scaled = [&](Value i) {
        return arith::DivUIOp::create(b, b.mul(i, source.rows), b.i64(shapeOf(dot)[row]));
      };
      Value stride = source.stream.block.strides[source.rowDim];
      Value base = b.advance(source.stream.block.base,
                             source.byStrip ? b.mul(stride, rows) : source.stream.ahead);
      int64_t bits = 8 * source.stream.bytes / source.rows / shapeOf(dot)[column];
      nest.loop({scaled(firstRow), scaled(b.add(firstRow, rows)), {}}, [&](const Axis *i) {
        vir::PrefetchOp::create(b, b.advance(base, b.mul(i->offset, stride)),
                                std::max<int64_t>(1, bits), 2);
      });
    }
  }

  Index at(Index batch, const Axis *i, const Axis *j) const {
    batch[row] = i;
    batch[column] = j;
    return batch;
  }

  // Row `k` of this step's panel. The view takes the step's position to be added to it.
  View panelRow(Value k) {
    Value position = b.toI64(vir::PositionOp::create(b));
    Value step = b.toI64(vir::StepOp::create(b));
    Value offset = b.add(b.mul(position, depth / perWord - 1), b.mul(k, step));
    return {
        b.advance(panels, b.mul(offset, storageBytes(word))), {b.i64(storageBytes(word))}, word};
  }

  Value wordOfB(const Index &batch, const Axis *k, const Axis *j) {
    auto part = [&](int64_t number) {
      return nest.element(dot.getB(),
                          at(batch, nest.at(b.add(b.mul(k->offset, perWord), number)), j));
    };
    Value low = part(0);
    if (perWord == 1)
      return low;
    Value high = nest.binary<arith::ShLIOp>(nest.resize(part(1), word), b.constant(word, 16));
    return nest.binary<arith::OrIOp>(nest.resize(low, word), high);
  }

  // Whether all the elements of a column of B read one value, such as a scale. Going down the
  // columns then keeps that in registers; otherwise going along the rows suits memory better.
  [[nodiscard]] bool columnsShareOperand() {
    return llvm::any_of(tensors.leavesOf(dot.getB(), row), [&](const Leaf &leaf) {
      return !tensors.variation.along(leaf.value, leaf.laneDim);
    });
  }

  void packPanels(const Index &batch) {
    auto rows = [&](function_ref<void(const Axis *)> body) {
      nest.loop({b.i64(0), words, {}}, body);
    };
    auto columns = [&](function_ref<void(const Axis *)> body) {
      nest.lanes(box[column], {}, width, [&](const Axis *j) {
        body(j);
        return Values();
      });
    };
    auto pack = [&](const Axis *k, const Axis *j) {
      Value packed = wordOfB(batch, k, j);
      nest.write(panelRow(k->offset), {j}, packed);
    };
    if (columnsShareOperand())
      columns([&](const Axis *j) { rows([&](const Axis *k) { pack(k, j); }); });
    else
      rows([&](const Axis *k) { columns([&](const Axis *j) { pack(k, j); }); });
  }

  void packStrip(const Index &batch, Value first, int64_t rows) {
    nest.loop({b.i64(0), b.i64(rows), {}}, [&](const Axis *r) {
      const Axis *i = nest.at(b.add(first, r->offset));
      nest.lanes({b.i64(0), b.mul(words, perWord), {}}, [&](const Axis *k) {
        nest.write(strip, {r, k}, nest.element(dot.getA(), at(batch, i, k)));
      });
    });
  }

  Value multiplyAdd(Value x, Value y, Value sum) {
    if (perWord != 1)
      return vir::PairFMAOp::create(b, sum.getType(), x, y, sum);
    if (isa<FloatType>(type))
      return vir::FMAOp::create(b, x, y, sum);
    return arith::AddIOp::create(b, arith::MulIOp::create(b, x, y), sum);
  }

  void multiplyStrips(const Index &batch, const Range &range, int64_t rows) {
    View stripWords{strip.base, {strip.strides[0], b.i64(storageBytes(word))}, word};
    nest.loop(range, rows, {}, [&](const Axis *first, ValueRange) {
      packStrip(batch, first->offset, rows);
      SmallVector<const Axis *> inBlock;
      SmallVector<const Axis *> inStrip;
      for (int64_t r = 0; r < rows; ++r) {
        inBlock.push_back(nest.at(b.add(first->offset, r)));
        inStrip.push_back(nest.at(b.i64(r)));
      }
      return nest.lanes(box[column], {}, width, [&](const Axis *j) {
        Values sums;
        for (const Axis *i : inBlock)
          sums.push_back(nest.toVector(nest.element(dot.getC(), at(batch, i, j))));
        prefetchShare(first->offset, rows);
        sums = nest.loop({b.i64(0), words, {}}, 1, sums, [&](const Axis *k, ValueRange before) {
          Value y =
              packsB ? nest.read(panelRow(k->offset), {j}) : nest.toVector(wordOfB(batch, k, j));
          Values after;
          for (auto [r, sum] : llvm::zip(inStrip, before))
            after.push_back(multiplyAdd(nest.toVector(nest.read(stripWords, {r, k})), y, sum));
          return after;
        });
        for (auto [i, sum] : llvm::zip(inBlock, sums))
          nest.write(result, at(batch, i, j), sum);
        return Values();
      });
    });
  }

  Tensors &tensors;
  tt::DotOp dot;
  ScalarBuilder b;
  Nest nest;
  Rebinding rebinding;
  Type type;
  int column;
  int row;
  int64_t depth;
  int64_t perWord; // Two where the operands are bf16 and go in pairs.
  Type word;
  int64_t width = 0;
  bool packsB = true;
  Value words;
  Value panels;
  View strip;
  View result;
  Box box;
  SmallVector<Source, 2> sources;
};

} // namespace

void lowerDot(Tensors &tensors, tt::DotOp dot) { Product(tensors, dot).lower(); }

} // namespace tilewire
