// The smallest CUDA sampler: each thread ranks its tokens against the whole row. It is right, and far too slow
// for real rows. docs/samplers.md describes the interface.
//
// samplegate: provides = mask
// samplegate: takes = min_p
// samplegate: ties_k = lowest_id
// samplegate: ties_p = lowest_id

struct Call {
    float* logits;
    const int* k;
    const float *p, *temperature, *min_p;
    const unsigned long long* seeds;
    int* ids;
    unsigned char* scratch;
    int* receipts;
    long long stride;
    int batch, vocab, draws, multiprocessors, filters, step;
};

struct Launch {
    char kernel[48];
    unsigned grid_x, grid_y, grid_z, threads, shared_bytes;
    int step;
};

struct Plan {
    unsigned long long scratch_bytes;
    int count, reserved;
    Launch launches[64];
};

constexpr int THREADS = 128;

extern "C" __global__ void mask(Call call) {
    const int row = blockIdx.x;
    float* logits = call.logits + row * call.stride;
    int* ranks = (int*)call.scratch + 2ll * row * call.vocab;
    int* keeps = ranks + call.vocab;

    float best = logits[0];
    for (int id = 1; id < call.vocab; ++id) best = fmaxf(best, logits[id]);
    for (int id = threadIdx.x; id < call.vocab; id += THREADS) {
        ranks[id] = 0;
        for (int other = 0; other < call.vocab; ++other)
            ranks[id] += logits[other] > logits[id] || (logits[other] == logits[id] && other < id);
    }
    __syncthreads();
    for (int id = threadIdx.x; id < call.vocab; id += THREADS) {
        double before = 0, total = 0;
        for (int other = 0; other < call.vocab; ++other) {
            const double weight = ranks[other] < call.k[row] ? expf(logits[other] - best) : 0;
            total += weight;
            before += ranks[other] < ranks[id] ? weight : 0;
        }
        keeps[id] = ranks[id] < call.k[row] && (call.p[row] >= 1 || before < call.p[row] * total) &&
                    expf(logits[id] - best) >= call.min_p[row];
    }
    __syncthreads();
    for (int id = threadIdx.x; id < call.vocab; id += THREADS)
        if (!keeps[id]) logits[id] = __int_as_float(0xff800000);
}

extern "C" __global__ void plan(Call call, Plan* plan) {
    plan->scratch_bytes = 2ull * call.batch * call.vocab * sizeof(int);
    plan->count = 1;
    plan->launches[0] = {"mask", (unsigned)call.batch, 1, 1, THREADS, 0, 0};
}
