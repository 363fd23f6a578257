#include "node/space.h"

#include "base/array.h"
#include "base/text.h"

void space_add_holder(struct space_survey *survey, enum space_kind kind)
{
	*array_add(survey->holders, survey->holder_count) = (struct space_holder){ kind };
}

void space_add_part(struct space_survey *survey, enum space_part_type type, const char *name,
		    bool is_pinned)
{
	struct space_part *part = array_add(survey->parts, survey->part_count);
	*part = (struct space_part){
		.type = type,
		.is_pinned = is_pinned,
		.holder = (uint32_t)survey->holder_count - 1,
	};
	text_copy(part->name, name);
}

void space_survey_clear(struct space_survey *survey)
{
	free(survey->holders);
	free(survey->parts);
	*survey = (struct space_survey){ 0 };
}
