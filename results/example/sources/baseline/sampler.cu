// Top-k and top-p masking, and seeded draws, for a batch of rows of logits.
//
// There are two routes to the mask. A small batch that only uses top-p would leave most of the GPU idle, so
// each of its rows is split over several blocks. Every other call gets one block for each row.
//
// samplegate: provides = mask, sample
// samplegate: ties_k = lowest_id
// samplegate: ties_p = lowest_id

typedef unsigned long long u64;

// ---------------------------------------------------------------------------------------------------------
// The calling convention

struct Call {
    float* logits;             // [batch, stride], masked in place
    const int* k;              // [batch]; vocab is off
    const float* p;            // [batch]; 1 is off
    const float* temperature;  // [batch]
    const float* min_p;        // [batch]
    const u64* seeds;          // [batch]
    int* ids;                  // [batch, draws]
    unsigned char* scratch;    // as much as the plan asks for, never cleared
    int* receipts;             // null unless they are asked for
    long long stride;
    int batch;
    int vocab;
    int draws;  // 0 when only the mask is wanted
    int multiprocessors;
    int filters;  // those that some row uses
    int step;     // copied from the launch
};

struct Launch {
    char kernel[48];
    unsigned grid_x, grid_y, grid_z, threads, shared_bytes;
    int step;
};

struct Plan {
    u64 scratch_bytes;
    int count;
    int reserved;
    Launch launches[64];
};

constexpr int USES_TOP_K = 1;
constexpr int USES_TOP_P = 2;

// ---------------------------------------------------------------------------------------------------------
// Rows, ranks and mass

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

// Mass in fixed point, whose sums do not depend on their order. 2^22 tokens still fit in 64 bits.
constexpr float MASS_UNIT = 1099511627776.0f;  // 2^40

__device__ float masked() { return __int_as_float(0xff800000); }

__device__ float* row_logits(const Call& call, int row) { return call.logits + row * call.stride; }

// A token's probability relative to the best one's. In a row with no answer it is 0, never NaN.
__device__ float probability(float logit, float best) {
    const float relative = expf(logit - best);
    return relative > 0.0f ? relative : 0.0f;
}

__device__ u64 fixed_mass(float relative) { return __float2ull_rn(relative * MASS_UNIT); }

// Larger for the better token: the higher value first, then the lower id. No two tokens share one.
__device__ u64 rank_key(float value, int id) {
    const unsigned bits = __float_as_uint(value == 0.0f ? 0.0f : value);  // -0 ties with +0
    const unsigned ordered = bits & 0x80000000u ? ~bits : bits | 0x80000000u;
    return (u64)ordered << 32 | ~(unsigned)id;
}

// ---------------------------------------------------------------------------------------------------------
// Block-wide operations. Every thread of the block must call them.

__device__ float block_max(float value) {
    __shared__ float of_warp[WARPS];
    for (int distance = 16; distance > 0; distance /= 2)
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, distance));
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    for (int warp = 0; warp < WARPS; ++warp) value = fmaxf(value, of_warp[warp]);
    __syncthreads();  // the next call writes of_warp again
    return value;
}

struct Scan {
    u64 before;  // the sum over lower threads
    u64 total;
};

__device__ Scan block_scan(u64 value) {
    __shared__ u64 of_warp[WARPS];
    const int lane = threadIdx.x % 32, own_warp = threadIdx.x / 32;
    u64 through = value;
    for (int distance = 1; distance < 32; distance *= 2) {
        const u64 lower = __shfl_up_sync(ALL_LANES, through, distance);
        if (lane >= distance) through += lower;
    }
    if (lane == 31) of_warp[own_warp] = through;
    __syncthreads();
    Scan scan = {through - value, 0};
    for (int warp = 0; warp < WARPS; ++warp) {
        if (warp < own_warp) scan.before += of_warp[warp];
        scan.total += of_warp[warp];
    }
    __syncthreads();  // the next call writes of_warp again
    return scan;
}

__device__ float best_logit(const float* logits, int begin, int end) {
    float best = masked();
    for (int id = begin + threadIdx.x; id < end; id += THREADS) best = fmaxf(best, logits[id]);
    return block_max(best);
}

// Radix select, a byte at a time. Returns the floor of the fewest best items whose weights reach goal(total):
// an item is among them if its key is at least that floor.
template <class Key, class Weight, class Goal>
__device__ u64 select_floor(int items, Key key_of, Weight weight_of, Goal goal) {
    static_assert(THREADS == 256, "each thread owns one digit");
    __shared__ u64 weights[THREADS];
    __shared__ unsigned counts[THREADS];
    __shared__ u64 chosen_digit, still_due;
    __shared__ bool is_alone;

    const unsigned own_digit = THREADS - 1 - threadIdx.x;  // so that the scan runs from the best down
    u64 floor = 0, due = 0;
    for (int shift = 56; shift >= 0; shift -= 8) {
        weights[own_digit] = 0;
        counts[own_digit] = 0;
        __syncthreads();
        for (int item = threadIdx.x; item < items; item += THREADS) {
            const u64 key = key_of(item);
            if ((key ^ floor) >> shift >> 8 != 0) continue;
            atomicAdd(&weights[key >> shift & 255], weight_of(item));
            atomicAdd(&counts[key >> shift & 255], 1u);
        }
        __syncthreads();

        const Scan scan = block_scan(weights[own_digit]);
        if (scan.total == 0) return 0;  // a row with no answer
        if (shift == 56) due = min(max(goal(scan.total), 1ull), scan.total);
        if (scan.before < due && due <= scan.before + weights[own_digit]) {
            chosen_digit = own_digit;
            still_due = due - scan.before;
            is_alone = counts[own_digit] == 1;
        }
        __syncthreads();
        floor |= chosen_digit << shift;
        due = still_due;
        if (is_alone) break;
    }
    return floor;
}

// ---------------------------------------------------------------------------------------------------------
// One block for each row

extern "C" __global__ void __launch_bounds__(THREADS) row_mask(Call call) {
    const int row = blockIdx.x, k = call.k[row];
    const float p = call.p[row];
    if (k >= call.vocab && p >= 1.0f) return;
    float* logits = row_logits(call, row);
    const auto key_of = [=](int id) { return rank_key(logits[id], id); };

    u64 floor = 0;
    if (k < call.vocab) {
        const auto one_each = [](int) { return 1ull; };
        floor = select_floor(call.vocab, key_of, one_each, [=](u64) { return (u64)k; });
    }
    if (p < 1.0f) {
        const float best = best_logit(logits, 0, call.vocab);
        const auto mass_of = [=](int id) {
            return key_of(id) >= floor ? fixed_mass(probability(logits[id], best)) : 0ull;
        };
        const auto share = [=](u64 total) { return (u64)ceil((double)p * (double)total); };
        floor = max(floor, select_floor(call.vocab, key_of, mass_of, share));
    }
    for (int id = threadIdx.x; id < call.vocab; id += THREADS)
        if (key_of(id) < floor) logits[id] = masked();
}

// ---------------------------------------------------------------------------------------------------------
// Top-p with each row split over blocks: blockIdx.x is the slice and blockIdx.y the row.
//
// Rounds of pivots narrow a bracket of probabilities around the cut. The few tokens left inside it are
// gathered and put in exact order by one block, and all that lies under it is masked.

constexpr int SPLIT_MAX_BATCH = 64;
constexpr int MAX_SLICES = 32;
constexpr int MIN_SLICE_LENGTH = 1024;
constexpr int ROUNDS = 4;
constexpr int PIVOTS = 8;

// The cut is a probability in (low, high].
struct Bracket {
    float low, high;
    float mass_above;  // of the tokens over high
    float goal;        // p times the row's mass
};

struct SplitRow {
    float slice_best[MAX_SLICES];
    float slice_mass[ROUNDS][MAX_SLICES][PIVOTS + 1];  // over each pivot
    Bracket bracket[ROUNDS + 1];                       // before each round, and after the last
    unsigned gathered;
    float pivot;  // the tokens that survive are more likely than this
};

__device__ SplitRow& split_row(const Call& call, int row) { return ((SplitRow*)call.scratch)[row]; }

__device__ int* gathered_ids(const Call& call, int row) {
    return (int*)&split_row(call, call.batch) + (long long)row * call.vocab;
}

struct Slice {
    int begin, end;
};

__device__ Slice own_slice(const Call& call) {
    const int length = (call.vocab + gridDim.x - 1) / gridDim.x;
    const int begin = blockIdx.x * length;
    return {begin, min(begin + length, call.vocab)};
}

__device__ float split_best(const SplitRow& state, int slices) {
    float best = masked();
    for (int slice = 0; slice < slices; ++slice) best = fmaxf(best, state.slice_best[slice]);
    return best;
}

// Pivot 0 is the bracket's low end. The rest are evenly spaced in its bits, and so about geometrically.
__device__ float pivot_at(const Bracket& bracket, int index) {
    if (index == 0) return bracket.low;
    // Tokens under 2^-48 hold too little mass for any p below 1 to reach them.
    const unsigned low = __float_as_uint(fmaxf(bracket.low, 3.5527137e-15f));
    const unsigned high = max(__float_as_uint(bracket.high), low);
    return __uint_as_float(low + (unsigned)((u64)(high - low) * index / (PIVOTS + 1)));
}

// The bracket after `rounds` rounds. Every block works it out for itself, which saves a launch a round.
__device__ Bracket narrow(SplitRow& state, int rounds, float p) {
    __shared__ float mass[PIVOTS + 1];
    Bracket bracket = {0.0f, 1.0f, 0.0f, 0.0f};
    if (rounds > 0) {
        if (threadIdx.x <= PIVOTS) {
            float sum = 0.0f;
            for (int slice = 0; slice < gridDim.x; ++slice) sum += state.slice_mass[rounds - 1][slice][threadIdx.x];
            mass[threadIdx.x] = sum;
        }
        __syncthreads();
        const Bracket last = bracket = state.bracket[rounds - 1];
        if (rounds == 1) bracket.goal = p * mass[0];
        int reached = 0;
        while (reached < PIVOTS && mass[reached + 1] >= bracket.goal) ++reached;
        bracket.low = pivot_at(last, reached);
        if (reached < PIVOTS) {
            bracket.high = pivot_at(last, reached + 1);
            bracket.mass_above = mass[reached + 1];
        }
    }
    if (blockIdx.x == 0 && threadIdx.x == 0) state.bracket[rounds] = bracket;
    return bracket;
}

extern "C" __global__ void __launch_bounds__(THREADS) split_stats(Call call) {
    const int row = blockIdx.y;
    if (call.p[row] >= 1.0f) return;
    const Slice slice = own_slice(call);
    const float best = best_logit(row_logits(call, row), slice.begin, slice.end);
    if (threadIdx.x == 0) {
        split_row(call, row).slice_best[blockIdx.x] = best;
        if (blockIdx.x == 0) split_row(call, row).gathered = 0;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) split_round(Call call) {
    __shared__ float of_warp[WARPS][PIVOTS + 1];
    const int row = blockIdx.y, round = call.step;
    if (call.p[row] >= 1.0f) return;
    SplitRow& state = split_row(call, row);
    const float* logits = row_logits(call, row);
    const float best = split_best(state, gridDim.x);
    const Bracket bracket = narrow(state, round, call.p[row]);

    float pivots[PIVOTS + 1], mass[PIVOTS + 1];
#pragma unroll
    for (int i = 0; i <= PIVOTS; ++i) pivots[i] = pivot_at(bracket, i), mass[i] = 0.0f;
    const Slice slice = own_slice(call);
    for (int id = slice.begin + threadIdx.x; id < slice.end; id += THREADS) {
        const float relative = probability(logits[id], best);
        if (relative <= bracket.low) continue;
#pragma unroll
        for (int i = 0; i <= PIVOTS; ++i) mass[i] += relative * (float)(relative > pivots[i]);
    }

#pragma unroll
    for (int i = 0; i <= PIVOTS; ++i) {
        for (int distance = 16; distance > 0; distance /= 2) mass[i] += __shfl_down_sync(ALL_LANES, mass[i], distance);
        if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32][i] = mass[i];
    }
    __syncthreads();
    if (threadIdx.x <= PIVOTS) {
        float sum = 0.0f;
        for (int warp = 0; warp < WARPS; ++warp) sum += of_warp[warp][threadIdx.x];
        state.slice_mass[round][blockIdx.x][threadIdx.x] = sum;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) split_gather(Call call) {
    const int row = blockIdx.y;
    if (call.p[row] >= 1.0f) return;
    SplitRow& state = split_row(call, row);
    const float* logits = row_logits(call, row);
    const float best = split_best(state, gridDim.x);
    const Bracket bracket = narrow(state, ROUNDS, call.p[row]);
    const Slice slice = own_slice(call);
    for (int id = slice.begin + threadIdx.x; id < slice.end; id += THREADS) {
        const float relative = probability(logits[id], best);
        if (bracket.low < relative && relative <= bracket.high)
            gathered_ids(call, row)[atomicAdd(&state.gathered, 1u)] = id;
    }
}

// One block for each row; the step is the number of slices. Masks the losers inside the bracket.
extern "C" __global__ void __launch_bounds__(THREADS) split_settle(Call call) {
    const int row = blockIdx.y;
    if (call.p[row] >= 1.0f) return;
    SplitRow& state = split_row(call, row);
    float* logits = row_logits(call, row);
    const int* ids = gathered_ids(call, row);
    const int count = state.gathered;
    const float best = split_best(state, call.step);
    const Bracket bracket = state.bracket[ROUNDS];

    const auto key_of = [=](int item) { return rank_key(logits[ids[item]], ids[item]); };
    const auto mass_of = [=](int item) { return max(fixed_mass(probability(logits[ids[item]], best)), 1ull); };
    const auto remainder = [=](u64) { return fixed_mass(bracket.goal - bracket.mass_above); };
    const u64 floor = select_floor(count, key_of, mass_of, remainder);

    float least_kept = bracket.high;
    for (int item = threadIdx.x; item < count; item += THREADS) {
        if (key_of(item) < floor) logits[ids[item]] = masked();
        else least_kept = fminf(least_kept, probability(logits[ids[item]], best));
    }
    least_kept = -block_max(-least_kept);
    // No token is left between these two, so the point halfway is the furthest from any.
    const unsigned halfway = (__float_as_uint(bracket.low) + __float_as_uint(least_kept)) / 2;
    if (threadIdx.x == 0) state.pivot = __uint_as_float(halfway);
}

extern "C" __global__ void __launch_bounds__(THREADS) split_mask(Call call) {
    const int row = blockIdx.y;
    if (call.p[row] >= 1.0f) return;
    const SplitRow& state = split_row(call, row);
    float* logits = row_logits(call, row);
    const float best = split_best(state, gridDim.x);
    // Turning the pivot back into a logit saves an exponential for each token.
    const float pivot_logit = best + logf(state.pivot);
    const Slice slice = own_slice(call);
    for (int id = slice.begin + threadIdx.x; id < slice.end; id += THREADS) {
        const bool keep = logits[id] > pivot_logit;
        if (!keep) logits[id] = masked();
    }
}

// ---------------------------------------------------------------------------------------------------------
// Draws

// Philox4x32-10 (Salmon et al., 2011). The bits depend on the seed and the counter alone, so a row's draws
// do not depend on its slot or its batchmates.
__device__ u64 random_bits(u64 seed, unsigned counter) {
    unsigned key0 = (unsigned)seed, key1 = (unsigned)(seed >> 32);
    unsigned x0 = counter, x1 = 0, x2 = 0, x3 = 0;
#pragma unroll
    for (int round = 0; round < 10; ++round) {
        const u64 first = 0xD2511F53ull * x0, second = 0xCD9E8D57ull * x2;
        x0 = (unsigned)(second >> 32) ^ x1 ^ key0;
        x1 = (unsigned)second;
        x2 = (unsigned)(first >> 32) ^ x3 ^ key1;
        x3 = (unsigned)first;
        key0 += 0x9E3779B9u;
        key1 += 0xBB67AE85u;
    }
    return (u64)x1 << 32 | x0;
}

// One block for each masked row: one prefix sum, then a binary search for each draw.
extern "C" __global__ void __launch_bounds__(THREADS) draw(Call call) {
    const int row = blockIdx.x;
    const float* logits = row_logits(call, row);
    u64* cumulative = (u64*)call.scratch + (long long)row * call.vocab;
    const float best = best_logit(logits, 0, call.vocab);

    const int length = (call.vocab + THREADS - 1) / THREADS;
    const int begin = threadIdx.x * length, end = min(begin + length, call.vocab);
    u64 sum = 0;
    for (int id = begin; id < end; ++id) cumulative[id] = sum += fixed_mass(probability(logits[id], best));
    const Scan scan = block_scan(sum);
    for (int id = begin; id < end; ++id) cumulative[id] += scan.before;
    __syncthreads();

    const u64 seed = call.seeds[row];
    for (int index = threadIdx.x; index < call.draws; index += THREADS) {
        // In [0, total), so the first sum above it belongs to a token with mass.
        const u64 point = __umul64hi(random_bits(seed, index), scan.total);
        int first = 0;
        for (int span = call.vocab; span > 1; span -= span / 2)
            first += span / 2 * (cumulative[first + span / 2 - 1] <= point);
        call.ids[(long long)row * call.draws + index] = scan.total > 0 ? first : 0;
    }
}

// ---------------------------------------------------------------------------------------------------------
// The launches for one call

__device__ void add_launch(Plan* plan, const char* kernel, int grid_x, int grid_y, int step = 0) {
    Launch& launch = plan->launches[plan->count++];
    for (int i = 0; (launch.kernel[i] = kernel[i]) != 0; ++i) {}
    launch.grid_x = grid_x;
    launch.grid_y = grid_y;
    launch.grid_z = 1;
    launch.threads = THREADS;
    launch.shared_bytes = 0;
    launch.step = step;
}

extern "C" __global__ void plan(Call call, Plan* plan) {
    const u64 tokens = (u64)call.batch * call.vocab;
    plan->count = 0;
    plan->scratch_bytes = 0;
    if (call.filters == USES_TOP_P && call.batch <= SPLIT_MAX_BATCH) {
        const int to_fill_device = 2 * call.multiprocessors / call.batch;
        const int slices = max(1, min(min(to_fill_device, MAX_SLICES), call.vocab / MIN_SLICE_LENGTH));
        plan->scratch_bytes = call.batch * sizeof(SplitRow) + tokens * sizeof(int);
        add_launch(plan, "split_stats", slices, call.batch);
        for (int round = 0; round < ROUNDS; ++round) add_launch(plan, "split_round", slices, call.batch, round);
        add_launch(plan, "split_gather", slices, call.batch);
        add_launch(plan, "split_settle", 1, call.batch, slices);
        add_launch(plan, "split_mask", slices, call.batch);
    } else if (call.filters & (USES_TOP_K | USES_TOP_P)) {
        add_launch(plan, "row_mask", call.batch, 1);
    }
    if (call.draws > 0) {
        plan->scratch_bytes = max(plan->scratch_bytes, tokens * (u64)sizeof(u64));
        add_launch(plan, "draw", call.batch, 1);
    }
}
