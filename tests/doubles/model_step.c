/* One timed step against a continuous-batching engine, on a simulated clock. model_step.py builds and calls it.
 * An iteration takes a + b * (sequences decoding) + c * (prompt tokens prefilled).
 * The step has the load generator's ramp, warm start, window and tail. It computes no figure but the tokens. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define RING 8192 /* above the longest reply */

typedef struct { double a, b, c, chunk, max_sequences, kv_tokens; } Engine; /* chunk 0: whole prompts, which stall decoding */
typedef struct {
    double users;  /* A closed loop: throughout or, if there are arrivals, until gap_s before them. */
    double warm_s, gap_s, pilot, mean_output, settle_s, window_s, min_requests, max_s;
    double lengths, arrivals, most; /* The sizes of those tables, and of the table of requests. */
} Load;
typedef struct { double began, first, ended, prompt, output; } Request;
typedef struct { double opens, closes, seconds, tokens, sent; } Result;

void step(const Engine *e, const Load *load, const int *prompts, const int *outputs, const double *arrivals,
          Request *request, Result *result) {
    int most = load->most, lengths = load->lengths;
    int *written = malloc(most * sizeof(int)), *next_ending = malloc(most * sizeof(int)), ending[RING];
    long *last_tick = malloc(most * sizeof(long)), tick = 0, first_tick = -1;
    int sent = 0, head = 0, left = 0, decoding = 0, arrived = 0, by_users = 0, started = 1;
    int from = -1, to = most, done = 0; /* Requests from..to began in the window; done counts those below to. */
    double now = 0, kv = 0, tokens = 0, closes = INFINITY;
    double users_until = load->arrivals ? load->warm_s - load->gap_s : INFINITY;
    double opens = load->arrivals && load->users ? load->warm_s : INFINITY;
    memset(ending, -1, sizeof ending);
#define SEND(at, i) (request[sent] = (Request){at, 0, 0, prompts[(i) % lengths], outputs[(i) % lengths]}, written[sent++] = 0)
#define SEND_BY_USER() (SEND(now, load->arrivals ? lengths / 2 + by_users : by_users), by_users++)
#define DUE (arrived < load->arrivals ? load->warm_s + arrivals[arrived] : INFINITY)
    if (load->users && users_until > 0) SEND_BY_USER();
    if (sent && load->pilot) request[0].output = load->pilot;
    while (done < to && sent < most - load->users - 1) {
        if (!decoding && head == sent && DUE > now) {
            if (DUE == INFINITY) break;
            now = DUE;
        }
        for (; DUE <= now && sent < most; arrived++) SEND(DUE, arrived);
        if (from < 0 && now >= opens)
            for (from = sent; from > 0 && request[from - 1].began >= opens;) from--;
        if (from >= 0 && to == most && now >= opens + load->window_s && sent > from &&
            (sent - from >= load->min_requests || now >= opens + load->max_s))
            closes = now, to = sent;

        while (kv + decoding > e->kv_tokens) { /* The newest request makes room, and is computed again. */
            if (left) {
                kv -= request[head].prompt + written[head] + 1, left = 0;
                continue;
            }
            while (request[--head].ended) {}
            int *slot = &ending[last_tick[head] % RING];
            while (*slot != head) slot = &next_ending[*slot];
            *slot = next_ending[head];
            written[head] = request[head].output - (last_tick[head] - tick);
            kv -= request[head].prompt + written[head], decoding--;
        }
        int budget = e->chunk ? e->chunk - decoding : 8192, spent = 0, was_head = head, joined = 0;
        while (spent < budget && head < sent) { /* Requests below head are decoding or have ended. */
            if (request[head].ended) {
                head++;
                continue;
            }
            if (!left) {
                int size = request[head].prompt + written[head];
                if (decoding + joined >= e->max_sequences || kv + decoding + size + 1 > e->kv_tokens) break;
                kv += size + 1, left = size;
            }
            int take = e->chunk && left > budget - spent ? budget - spent : left;
            spent += take;
            if (!(left -= take)) head++, joined++;
        }
        int decodes = e->chunk || !spent;
        now += decodes * (e->a + e->b * decoding) + e->c * spent;
        tick += decodes, kv += decodes * decoding;
        if (now > opens && to == most) tokens += decodes * decoding + joined;
        for (int i = was_head; i < head; i++) {
            if (request[i].ended) continue;
            int *slot = &ending[(last_tick[i] = tick + request[i].output - written[i] - 1) % RING];
            next_ending[i] = *slot, *slot = i, decoding++;
            if (!written[i]) request[i].first = now;
            if (!i) first_tick = tick;
        }
        for (int i = ending[tick % RING]; i >= 0; i = next_ending[i]) {
            request[i].ended = now, decoding--, kv -= request[i].prompt + request[i].output, done += i < to;
            if (now < users_until) SEND_BY_USER();
            if (!i && opens == INFINITY) opens = now + load->settle_s;
        }
        ending[tick % RING] = -1;
        while (first_tick >= 0 && now < users_until + load->gap_s &&
               started < fmin(load->users, 1 + load->users * (tick - first_tick + 1) / load->mean_output))
            SEND_BY_USER(), started++;
    }
    *result = (Result){opens, closes, now, tokens, done < to ? -1 : sent};
    free(written), free(next_ending), free(last_tick);
}
