/* DEFLATE, as RFC 1951 gives it. It reads a bit at a time, which will do for a list of labels. */
#include "tflite/importer.h"

enum { MAX_CODE_BITS = 15, LITERALS = 288, DISTANCES = 32, END_OF_BLOCK = 256 };
enum { STORED_BLOCK, FIXED_BLOCK, DYNAMIC_BLOCK };

/* Making a block's codes costs far more than its few bits, so blocks are counted too. */
enum { MAX_BLOCKS = 4096 };

typedef struct inflation {
    const uint8_t *stream;
    size_t bit, bit_count;
    uint8_t *target;
    size_t written, length;
    bool failed;
} inflation;

/* The symbols in the order of their codes, and how many codes there are of each length. */
typedef struct prefix_code {
    uint16_t counts[MAX_CODE_BITS + 1];
    uint16_t symbols[LITERALS];
} prefix_code;

static unsigned take_bits(inflation *state, unsigned count)
{
    unsigned number = 0;
    state->failed |= count > state->bit_count - state->bit;
    for (unsigned i = 0; i < count && !state->failed; i++, state->bit++) {
        number |= (unsigned)(state->stream[state->bit / 8] >> state->bit % 8 & 1) << i;
    }
    return number;
}

static void make_code(prefix_code *code, const uint8_t *lengths, unsigned count)
{
    unsigned placed = 0;
    for (unsigned bits = 1; bits <= MAX_CODE_BITS; bits++) {
        code->counts[bits] = 0;
        for (unsigned symbol = 0; symbol < count; symbol++) {
            if (lengths[symbol] == bits) {
                code->symbols[placed++] = (uint16_t)symbol;
                code->counts[bits]++;
            }
        }
    }
}

/* `rank` is the place of the bits read so far among all that no shorter code starts. */
static unsigned take_symbol(inflation *state, const prefix_code *code)
{
    unsigned rank = 0, shorter = 0;
    for (unsigned bits = 1; bits <= MAX_CODE_BITS; bits++) {
        rank = 2 * rank + take_bits(state, 1);
        if (rank < code->counts[bits]) {
            return code->symbols[shorter + rank];
        }
        rank -= code->counts[bits];
        shorter += code->counts[bits];
    }
    state->failed = true;
    return 0;
}

static void put_byte(inflation *state, unsigned byte)
{
    state->failed |= state->written == state->length;
    if (!state->failed) {
        state->target[state->written++] = (uint8_t)byte;
    }
}

/* Lengths and distances come in groups of `group` symbols, each with one more extra bit. */
static unsigned take_amount(inflation *state, unsigned symbol, unsigned group)
{
    if (symbol < group) {
        return symbol;
    }
    unsigned extra = symbol / group - 1;
    return ((group + symbol % group) << extra) + take_bits(state, extra);
}

static void copy_symbols(inflation *state, const uint8_t *lengths, unsigned literal_count,
                         unsigned distance_count)
{
    prefix_code literals, distances;
    make_code(&literals, lengths, literal_count);
    make_code(&distances, lengths + literal_count, distance_count);

    for (unsigned symbol;
         (symbol = take_symbol(state, &literals)) != END_OF_BLOCK && !state->failed;) {
        if (symbol < END_OF_BLOCK) {
            put_byte(state, symbol);
            continue;
        }

        unsigned count = symbol == 285 ? 258 : 3 + take_amount(state, symbol - 257, 4);
        size_t distance = 1 + (size_t)take_amount(state, take_symbol(state, &distances), 2);
        state->failed |= distance > state->written;
        while (count-- > 0 && !state->failed) {
            put_byte(state, state->target[state->written - distance]);
        }
    }
}

static void copy_stored(inflation *state)
{
    take_bits(state, (8 - state->bit % 8) % 8);
    unsigned count = take_bits(state, 16);
    unsigned complement = take_bits(state, 16);
    state->failed |= count + complement != UINT16_MAX;
    while (count-- > 0 && !state->failed) {
        put_byte(state, take_bits(state, 8));
    }
}

static void copy_fixed(inflation *state)
{
    uint8_t lengths[LITERALS + DISTANCES];
    for (unsigned i = 0; i < sizeof lengths; i++) {
        lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < LITERALS ? 8 : 5;
    }
    copy_symbols(state, lengths, LITERALS, DISTANCES);
}

/* The lengths of the block's codes are themselves coded: 16 repeats one, 17 and 18 are zeros. */
static void copy_dynamic(inflation *state)
{
    static const uint8_t order[19] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                      11, 4,  12, 3, 13, 2, 14, 1, 15};
    unsigned literal_count = 257 + take_bits(state, 5);
    unsigned distance_count = 1 + take_bits(state, 5);
    unsigned listed = 4 + take_bits(state, 4);
    uint8_t lengths[LITERALS + DISTANCES] = {0};
    for (unsigned i = 0; i < listed; i++) {
        lengths[order[i]] = (uint8_t)take_bits(state, 3);
    }

    prefix_code code;
    make_code(&code, lengths, sizeof order);
    unsigned total = literal_count + distance_count;
    for (unsigned done = 0; done < total && !state->failed;) {
        unsigned symbol = take_symbol(state, &code);
        unsigned count = symbol < 16    ? 1
                         : symbol == 18 ? 11 + take_bits(state, 7)
                                        : 3 + take_bits(state, symbol - 14);
        state->failed |= count > total - done || (symbol == 16 && done == 0);
        for (; count > 0 && !state->failed; count--, done++) {
            lengths[done] = (uint8_t)(symbol < 16 ? symbol : symbol == 16 ? lengths[done - 1] : 0);
        }
    }
    copy_symbols(state, lengths, literal_count, distance_count);
}

bool apn_inflate(const uint8_t *stream, size_t stream_length, uint8_t *target, size_t length)
{
    inflation state = {stream, 0, 8 * stream_length, target, 0, length, false};
    for (int blocks = 0; blocks < MAX_BLOCKS && !state.failed; blocks++) {
        bool is_last = take_bits(&state, 1);
        unsigned kind = take_bits(&state, 2);
        if (kind == STORED_BLOCK) {
            copy_stored(&state);
        } else if (kind == FIXED_BLOCK) {
            copy_fixed(&state);
        } else if (kind == DYNAMIC_BLOCK) {
            copy_dynamic(&state);
        } else {
            return false;
        }

        if (is_last) {
            return !state.failed && state.written == length;
        }
    }
    return false;
}
