/* Finds what a graph's outputs are as scores. Bounds on each value are carried from node to node,
 * and an output that cannot leave the range from 0 to 1 holds probabilities. That covers a softmax
 * or sigmoid that is reshaped, quantised or averaged. Bounds do not show that powers are divided by
 * their own sum, so an output made of exponentials alone holds probabilities too. Any other
 * output holds logits, unless something since the last layer may have normalised it. */
#include "base/numbers.h"
#include "describe/describe.h"
#include "graph/ops/params.h"

#include <math.h>

/* Larger constants are weights, and not worth reading. */
enum { SMALL_CONSTANT = 16 };

typedef struct value_facts {
    float low, high;     /* of the real numbers that it stands for */
    bool is_logarithm;   /* of probabilities */
    bool is_exponential; /* made of exponentials, and of factors and terms from 0 to 1 */
    int sum_of;          /* the value that it is a ReduceSum of, or APN_ABSENT */
    bool is_quantized;
    float scale; /* 0 unless it is quantised with one constant scale */
    int zero_point;
    bool is_raw; /* the input reaches it by a way that has no softmax, sigmoid or exponential */
    bool is_doubtful; /* it may hold probabilities, though nothing above shows that */
} value_facts;

static value_facts between(float low, float high)
{
    bool is_known = low <= high;
    return (value_facts){.low = is_known ? low : -INFINITY,
                         .high = is_known ? high : INFINITY,
                         .sum_of = APN_ABSENT};
}

static value_facts unbounded(void)
{
    return between(-INFINITY, INFINITY);
}

/* The margin is for a mean that multiplies by a rounded third. */
static bool are_probabilities(value_facts facts)
{
    return facts.low >= -1e-3F && facts.high <= 1 + 1e-3F;
}

/* NULL unless that input is a constant with 1 to `most` elements. */
static const apn_tensor *small_constant(const apn_graph *graph, int value, size_t most)
{
    if (value == APN_ABSENT || graph->values[value].phase != APN_PHASE_LOAD) {
        return NULL;
    }

    const apn_tensor *tensor = &graph->values[value].tensor;
    return apn_tensor_count(tensor) >= 1 && apn_tensor_count(tensor) <= most ? tensor : NULL;
}

static value_facts of_constant(const apn_tensor *constant)
{
    float low = INFINITY;
    float high = -INFINITY;

    for (size_t i = 0; constant && i < apn_tensor_count(constant); i++) {
        low = fminf(low, (float)apn_tensor_real(constant, i));
        high = fmaxf(high, (float)apn_tensor_real(constant, i));
    }
    return between(low, high);
}

/* A node, with what is known of the values before it. */
typedef struct deduction {
    const apn_graph *graph;
    const value_facts *known;
    const apn_node *node;
} deduction;

static int value_at(deduction from, int index)
{
    return index < from.node->input_count ? from.node->inputs[index] : APN_ABSENT;
}

static value_facts input(deduction from, int index)
{
    int value = value_at(from, index);
    return value == APN_ABSENT ? unbounded() : from.known[value];
}

static value_facts moved(deduction from)
{
    return input(from, 0);
}

static value_facts converted(deduction from)
{
    return input(from, 0).is_quantized ? unbounded() : input(from, 0);
}

static value_facts averaged(deduction from)
{
    return between(input(from, 0).low, input(from, 0).high);
}

static value_facts chosen(deduction from)
{
    int first = apn_node_is(from.node, "Where");
    value_facts facts = input(from, first);

    for (int i = first + 1; i < from.node->input_count; i++) {
        facts.low = fminf(facts.low, input(from, i).low);
        facts.high = fmaxf(facts.high, input(from, i).high);
        facts.is_logarithm &= input(from, i).is_logarithm;
        facts.sum_of = APN_ABSENT;
    }
    facts.is_exponential = false;
    return facts;
}

static value_facts clipped(deduction from)
{
    value_facts facts = input(from, 0);
    float low = apn_node_is(from.node, "Relu") ? 0 : input(from, 1).low;
    float high = input(from, 2).high;

    facts.low = fminf(fmaxf(facts.low, low), high);
    facts.high = fminf(fmaxf(facts.high, low), high);
    return facts;
}

static value_facts quantized(deduction from)
{
    const apn_tensor *scale = small_constant(from.graph, value_at(from, 1), 1);
    const apn_tensor *zero_point = small_constant(from.graph, value_at(from, 2), 1);
    value_facts facts = input(from, 0);

    facts.is_quantized = true;
    if (scale && (zero_point || value_at(from, 2) == APN_ABSENT)) {
        facts.scale = (float)apn_tensor_real(scale, 0);
        facts.zero_point = zero_point ? (int)apn_tensor_integer(zero_point, 0) : 0;
    }
    return facts;
}

static value_facts dequantized(deduction from)
{
    value_facts facts = input(from, 0).is_quantized ? averaged(from) : unbounded();
    facts.is_logarithm = input(from, 0).is_logarithm;
    return facts;
}

static value_facts probabilities(deduction from)
{
    (void)from;
    return between(0, 1);
}

static value_facts tangent(deduction from)
{
    return between(tanhf(input(from, 0).low), tanhf(input(from, 0).high));
}

static value_facts exponential(deduction from)
{
    return between(expf(input(from, 0).low), expf(input(from, 0).high));
}

/* A small number is often added first, which keeps the logarithm finite. */
static value_facts logarithm(deduction from)
{
    if (apn_node_is(from.node, "Log") && !are_probabilities(input(from, 0))) {
        return unbounded();
    }

    value_facts facts = between(-INFINITY, 0);
    facts.is_logarithm = true;
    return facts;
}

static value_facts total(deduction from)
{
    value_facts facts = unbounded();
    facts.sum_of = value_at(from, 0);
    return facts;
}

static value_facts sum(deduction from)
{
    value_facts facts = between(0, 0);
    for (int i = 0; i < from.node->input_count; i++) {
        facts = between(facts.low + input(from, i).low, facts.high + input(from, i).high);
    }
    return facts;
}

static value_facts difference(deduction from)
{
    return between(input(from, 0).low - input(from, 1).high,
                   input(from, 0).high - input(from, 1).low);
}

/* fminf and fmaxf pass over the NaN of zero times infinity. */
static value_facts times(value_facts a, value_facts b)
{
    float ends[4] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    return between(fminf(fminf(ends[0], ends[1]), fminf(ends[2], ends[3])),
                   fmaxf(fmaxf(ends[0], ends[1]), fmaxf(ends[2], ends[3])));
}

static value_facts product(deduction from)
{
    return times(input(from, 0), input(from, 1));
}

static value_facts inverse_of(value_facts facts)
{
    return facts.low > 0 ? between(1 / facts.high, 1 / facts.low) : unbounded();
}

static value_facts reciprocal(deduction from)
{
    return inverse_of(input(from, 0));
}

static value_facts quotient(deduction from)
{
    bool is_share = input(from, 0).low >= 0 && input(from, 1).sum_of == value_at(from, 0);
    return is_share ? between(0, 1) : times(input(from, 0), inverse_of(input(from, 1)));
}

static const struct {
    const char *operators;
    value_facts (*deduce)(deduction from);
} deductions[] = {
    {" Identity Reshape Flatten Squeeze Unsqueeze Transpose Expand Tile Slice Split Gather "
     "GatherElements GatherND ReduceMax ReduceMin MaxPool GlobalMaxPool TopK ",
     moved},
    {" Cast CastLike ", converted},
    {" ReduceMean AveragePool GlobalAveragePool ", averaged},
    {" Concat Where Max Min Mean ", chosen},
    {" Clip Relu ", clipped},
    {" QuantizeLinear ", quantized},
    {" DequantizeLinear ", dequantized},
    {" Softmax Hardmax Sigmoid HardSigmoid ", probabilities},
    {" LogSoftmax Log ", logarithm},
    {" Tanh ", tangent},
    {" Exp ", exponential},
    {" ReduceSum ", total},
    {" Add Sum ", sum},
    {" Sub ", difference},
    {" Mul ", product},
    {" Div ", quotient},
    {" Reciprocal ", reciprocal},
};

static bool is_layer(const apn_node *node)
{
    return apn_is_operator_among(node, " Conv ConvTranspose Gemm MatMul ");
}

/* A matrix that merges or picks classes has weights from 0 to 1, as no trained layer has. */
static bool merges_classes(deduction from)
{
    bool merges = input(from, 0).is_exponential;

    for (int i = 1; i < from.node->input_count && merges; i++) {
        merges =
            value_at(from, i) == APN_ABSENT ||
            are_probabilities(of_constant(small_constant(from.graph, value_at(from, i), SIZE_MAX)));
    }
    return merges;
}

static bool is_exponential(deduction from)
{
    if (is_layer(from.node)) {
        return merges_classes(from);
    }
    if (!apn_is_operator_among(from.node, " Add Sum Mul Div Concat Where Max Min Mean ")) {
        return apn_is_operator_among(from.node, " Exp Softmax Sigmoid ") ||
               (input(from, 0).is_exponential &&
                apn_is_operator_among(
                    from.node, " ReduceSum ReduceMean Reciprocal Sqrt Pow Pad LpNormalization "));
    }

    bool any = false;
    bool all = true;
    for (int i = apn_node_is(from.node, "Where"); i < from.node->input_count; i++) {
        any |= input(from, i).is_exponential;
        all &= input(from, i).is_exponential || are_probabilities(input(from, i));
    }
    return any && all;
}

/* A sigmoid that gates features, or a softmax in attention, leaves no doubt behind the next layer.
 */
static void trace_doubt(deduction from, value_facts *facts)
{
    bool is_raw = false;
    bool is_doubtful = apn_is_operator_among(from.node, " ReduceSum ReduceL1 LpNormalization ");

    for (int i = 0; i < from.node->input_count; i++) {
        is_raw |= input(from, i).is_raw;
        is_doubtful |= input(from, i).is_doubtful;
    }

    bool squashes = apn_is_operator_among(from.node, " Softmax Hardmax Sigmoid HardSigmoid Exp ");
    bool reads_values = !(from.node->op->flags & APN_OP_READS_SHAPE);

    facts->is_raw = is_raw && reads_values && !squashes;
    facts->is_doubtful =
        squashes || (is_doubtful && reads_values && !(is_raw && is_layer(from.node)));
}

static void deduce(const apn_graph *graph, const apn_node *node, value_facts *known)
{
    deduction from = {graph, known, node};
    value_facts facts = unbounded();

    for (size_t i = 0; i < APN_COUNT(deductions); i++) {
        if (apn_is_operator_among(node, deductions[i].operators)) {
            facts = deductions[i].deduce(from);
            break;
        }
    }
    facts.is_exponential |= is_exponential(from);
    trace_doubt(from, &facts);

    /* The second output of a MaxPool is indices. */
    int count = apn_node_is(node, "Split") ? node->output_count : APN_MIN(node->output_count, 1);
    for (int output = 0; output < count; output++) {
        if (node->outputs[output] != APN_ABSENT) {
            known[node->outputs[output]] = facts;
        }
    }
}

/* An input is quantised as the first node that dequantises it says. */
static void describe_inputs(const apn_graph *graph, apunn_tensor *inputs, value_facts *known)
{
    for (int index = graph->node_count; index-- > 0;) {
        const apn_node *node = &graph->nodes[index];
        if (apn_node_is(node, "DequantizeLinear") &&
            graph->values[node->inputs[0]].phase != APN_PHASE_LOAD) {
            known[node->inputs[0]] = quantized((deduction){graph, known, node});
        }
    }
    for (int i = 0; i < graph->input_count; i++) {
        inputs[i].scale = known[graph->inputs[i]].scale;
        inputs[i].zero_point = known[graph->inputs[i]].zero_point;
    }
}

apunn_status apn_describe_outputs(const apn_graph *graph, apunn_tensor *inputs,
                                  apunn_tensor *declared, apunn_scores *scores)
{
    value_facts *known = apn_alloc_raw((size_t)graph->value_count, sizeof *known);
    if (!known) {
        return APUNN_ERROR_MEMORY;
    }

    for (int value = 0; value < graph->value_count; value++) {
        known[value] = of_constant(small_constant(graph, value, SMALL_CONSTANT));
        known[value].is_raw = graph->values[value].phase != APN_PHASE_LOAD;
    }
    describe_inputs(graph, inputs, known);
    for (int index = 0; index < graph->node_count; index++) {
        deduce(graph, &graph->nodes[index], known);
    }

    for (int i = 0; i < graph->output_count; i++) {
        value_facts facts = known[graph->outputs[i]];
        declared[i].scale = facts.scale;
        declared[i].zero_point = facts.zero_point;
        scores[i] = are_probabilities(facts) || facts.is_exponential ? APUNN_SCORES_PROBABILITIES
                    : facts.is_logarithm ? APUNN_SCORES_LOG_PROBABILITIES
                    : facts.is_doubtful  ? APUNN_SCORES_AUTO
                                         : APUNN_SCORES_LOGITS;
    }

    apn_free(known);
    return APUNN_OK;
}
