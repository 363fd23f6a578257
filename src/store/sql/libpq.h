/* libpq, loaded on demand. With the libraries that it needs in turn, linking it would add 3 ms to
 * every start of the CLI. */
#pragma once

#include <libpq-fe.h>

#include "base/error.h"

// clang-format off
#define LIBPQ_FUNCTIONS(X) \
	X(backendPID) X(clear) X(connectdbParams) X(conninfoFree) X(conninfoParse) X(consumeInput) \
	X(enterPipelineMode) X(errorMessage) X(finish) X(flush) X(ftype) X(getResult) \
	X(getisnull) X(getvalue) X(isBusy) X(nfields) X(ntuples) X(parameterStatus) \
	X(pipelineSync) X(resultErrorField) X(resultErrorMessage) X(resultStatus) X(sendPrepare) \
	X(sendQueryParams) X(sendQueryPrepared) X(serverVersion) X(setNoticeProcessor) \
	X(setnonblocking) X(socket) X(status)
// clang-format on

/* `pq.clear` is PQclear. */
#define LIBPQ_MEMBER(name) typeof(PQ##name) *name;
extern struct libpq {
	LIBPQ_FUNCTIONS(LIBPQ_MEMBER)
} pq;

int libpq_load(struct error *err);
