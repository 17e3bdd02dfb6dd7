#include "net/workers.h"

#include "base/alloc.h"
#include "base/error.h"

#include <pthread.h>
#include <string.h>

/* Parsers and templates recurse, and some systems give a thread as little as 128 KiB. */
enum { STACK_BYTES = 8 << 20 };

typedef STAILQ_HEAD(task_queue, worker_task) task_queue;

struct workers {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    task_queue waiting, finished;
    bool stopping;

    struct event *finished_event;
    uint32_t thread_count;
    pthread_t threads[];
};

static void *work(void *context) {
    workers *pool = context;
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        worker_task *task = STAILQ_FIRST(&pool->waiting);
        if (!task) {
            pthread_cond_wait(&pool->has_work, &pool->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&pool->waiting, link);
        pthread_mutex_unlock(&pool->lock);
        task->run(task->context);

        pthread_mutex_lock(&pool->lock);
        if (STAILQ_EMPTY(&pool->finished))
            event_active(pool->finished_event, 0, 0);
        STAILQ_INSERT_TAIL(&pool->finished, task, link);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void deliver_finished(evutil_socket_t fd, short what, void *context) {
    (void)fd, (void)what;
    workers *pool = context;
    pthread_mutex_lock(&pool->lock);
    worker_task *task = STAILQ_FIRST(&pool->finished);
    STAILQ_INIT(&pool->finished);
    pthread_mutex_unlock(&pool->lock);
    for (worker_task *next; task; task = next) {
        next = STAILQ_NEXT(task, link);
        task->done(task->context);
    }
}

static sb_status start_threads(workers *pool, uint32_t threads, sb_error *error) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int failure = pthread_attr_setstacksize(&attributes, STACK_BYTES);
    while (!failure && pool->thread_count < threads) {
        failure = pthread_create(&pool->threads[pool->thread_count], &attributes, work, pool);
        pool->thread_count += !failure;
    }
    pthread_attr_destroy(&attributes);
    if (failure)
        return SB_FAIL(error, SB_ERR_NOMEM, "cannot start a thread: %s", strerror(failure));
    return SB_OK;
}

sb_status workers_create(struct event_base *loop, uint32_t threads, workers **out,
                         sb_error *error) {
    workers *pool = *out = sb_alloc_zeroed(1, sizeof *pool + threads * sizeof *pool->threads);
    if (!pool)
        return SB_FAIL_NOMEM(error);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    STAILQ_INIT(&pool->waiting);
    STAILQ_INIT(&pool->finished);
    pool->finished_event = event_new(loop, -1, 0, deliver_finished, pool);
    return pool->finished_event ? start_threads(pool, threads, error) : SB_FAIL_NOMEM(error);
}

void workers_free(workers *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    for (uint32_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    if (pool->finished_event)
        event_free(pool->finished_event);
    pthread_cond_destroy(&pool->has_work);
    pthread_mutex_destroy(&pool->lock);
    sb_free(pool);
}

void workers_submit(workers *pool, worker_task *task) {
    pthread_mutex_lock(&pool->lock);
    STAILQ_INSERT_TAIL(&pool->waiting, task, link);
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->has_work);
}
