// The small steps around a layer's transforms, each of which would take CuPy several launches.

// Sets target[filter, n, row] to matrix[row, inner] times w[filter, inner, n], or with `add`, adds
// that into target[filter, row, n]. Threads: [filter, n, row].
KERNEL along_degrees(i64 count, const real* ONLY matrix, const cplx* ONLY w, cplx* ONLY target,
                     i64 add, i64 rows, i64 inner, i64 columns) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 place = thread.rest, row = thread.take(rows), n = thread.take(columns);
    const i64 filter = thread.rest;
    cplx sum = {0, 0};
#pragma unroll 4
    for (i64 k = 0; k < inner; ++k)
        sum += w[(filter * inner + k) * columns + n] * matrix[row * inner + k];
    if (add) target[(filter * rows + row) * columns + n] += sum;
    else target[place] = sum;
}

// Adds the sums over samples of two arrays [sample, channel] into two totals. Threads: [channel].
KERNEL add_samples(i64 count, cplx* ONLY total_a, cplx* ONLY total_b, const cplx* ONLY a,
                   const cplx* ONLY b, i64 samples) {
    const i64 channel = Thread().rest;
    if (channel >= count) return;
    cplx sum_a = {0, 0}, sum_b = {0, 0};
    for (i64 place = channel; place < samples * count; place += count)
        sum_a += a[place], sum_b += b[place];
    total_a[channel] += sum_a;
    total_b[channel] += sum_b;
}

// y[sample, size] is x, with update[sample, part] added to its start. Threads: [sample, size].
KERNEL add_leading(i64 count, const cplx* ONLY x, const cplx* ONLY update, cplx* ONLY y, i64 size,
                   i64 part) {
    Thread thread;
    if (thread.rest >= count) return;
    const i64 place = thread.rest, k = thread.take(size);
    y[place] = k < part ? x[place] + update[thread.rest * part + k] : x[place];
}
