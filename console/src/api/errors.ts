/** The ways in which a call fails. */

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(
    readonly status: number,
    message: string,
    readonly details: Partial<Record<string, string>> = {},
  ) {
    super(message);
  }
}

/** A change was asked for and no answer came, so it may have been made. */
export class UnknownOutcome extends ApiError {
  constructor(cause = "the server does not answer") {
    super(0, `${cause}, so the outcome is unknown`);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** For `catch`: gives undefined for those statuses, and throws anything else on. */
export function ignoring(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasStatus(error, ...statuses)) throw error;
  };
}

export async function errorOf(response: Response): Promise<ApiError> {
  const body = (await response.json().catch(() => null)) as {
    message?: string;
    details?: { key: string; value: string }[];
  } | null;
  const details = Object.fromEntries((body?.details ?? []).map(({ key, value }) => [key, value]));
  const message = body?.message ?? `the server answered ${response.status}`;
  return new ApiError(response.status, message, details);
}
